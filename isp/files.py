"""Files that appear whole or not at all, and the version of their formats."""

import hashlib
import json
import os
import secrets
from collections.abc import Iterator
from contextlib import contextmanager
from numbers import Integral
from pathlib import Path
from typing import Any

FORMAT_VERSION = 1


def check_version(path: Path, version: Any) -> None:
    if not isinstance(version, Integral):
        raise ValueError(f"{path} has no format version: isp did not write it")
    if version != FORMAT_VERSION:
        raise ValueError(
            f"{path} has format version {version}, and this release reads {FORMAT_VERSION}: "
            "upgrade isp"
        )


@contextmanager
def atomic(path: Path) -> Iterator[Path]:
    """Yield a temporary path, which replaces `path` once the block has ended without error."""
    path.parent.mkdir(parents=True, exist_ok=True)
    partial = path.with_name(f".{path.name}.{secrets.token_hex(4)}.partial")
    try:
        yield partial
        with partial.open("rb+") as written:
            os.fsync(written.fileno())
        partial.replace(path)
    except OSError as error:
        cause = os.strerror(error.errno) if error.errno else error
        kind = PermissionError if isinstance(error, PermissionError) else OSError
        raise kind(f"cannot write {path}: {cause}") from error
    finally:
        if partial.exists():  # on a read-only disk, even unlinking nothing is an error
            partial.unlink()


def remove_partials(path: Path) -> None:
    """Delete what killed writers of `path`, a glob pattern, left. The caller holds its lock."""
    for partial in path.parent.glob(f".{path.name}.*.partial"):
        partial.unlink()


def write_bytes(path: Path, content: bytes | memoryview) -> None:
    with atomic(path) as partial:
        partial.write_bytes(content)


def write_json(path: Path, content: dict[str, Any]) -> None:
    text = json.dumps({"format_version": FORMAT_VERSION, **content}, indent=1, allow_nan=False)
    write_bytes(path, f"{text}\n".encode())


def read_json(path: Path) -> dict[str, Any]:
    try:
        content = json.loads(path.read_bytes())
    except ValueError as error:
        raise ValueError(f"{path} is damaged: {error}") from error
    check_version(path, content.get("format_version") if isinstance(content, dict) else None)
    return content


def digest(content: Any) -> str:
    """A short hash of anything that JSON can hold."""
    return hashlib.sha256(json.dumps(content, sort_keys=True).encode()).hexdigest()[:16]


def file_digest(path: str | Path) -> str:
    """A short hash of a file's bytes, or of those of a folder's files."""
    if (path := Path(path).expanduser()).is_dir():
        return digest({f.name: file_digest(f) for f in path.glob("[!.]*") if f.is_file()})
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()[:16]
