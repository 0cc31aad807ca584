"""Tables as files."""

from pathlib import Path

import pandas as pd

from isp.files import write_bytes


def write_csv(path: Path, table: pd.DataFrame) -> None:
    """Text that a spreadsheet would run as a formula gets a leading apostrophe."""
    safe = table.replace(r"^([=+\-@\t\r])", r"'\1", regex=True)
    write_bytes(path, safe.to_csv(index=False).encode())
