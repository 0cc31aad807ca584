"""Runs each page's examples in order, in one namespace and one folder.

Those are all `python` blocks and, on the pages in WITH_COMMANDS, all `sh` blocks. A block that
starts with a comment naming a .py or .yaml file is saved as that file instead. A picture that a
page shows as `pictures/PATH` must be one that its examples write to PATH; `make pictures` keeps it.
"""

import os
import re
import shlex
from pathlib import Path

import matplotlib.pyplot as plt
import pytest
from PIL import Image

from docs.reference import build, public_names
from tests.forked import CONTEXT

ROOT = Path(__file__).parent.parent
DOCS = ROOT / "docs"
TUTORIALS = sorted(DOCS.glob("tutorials/*.md"))
PAGES = [ROOT / "README.md", *sorted(DOCS.glob("*.md")), *TUTORIALS]
WITH_COMMANDS = [DOCS / "configuration.md", DOCS / "extending.md", DOCS / "formats.md", *TUTORIALS]
BLOCK = re.compile(r"^```(\w*)\n(.*?)^```$", re.MULTILINE | re.DOTALL)

each_page = pytest.mark.parametrize("page", PAGES, ids=lambda page: str(page.relative_to(ROOT)))


@each_page
def test_the_examples_run(page, fork, monkeypatch):
    monkeypatch.chdir(fork.folder)
    monkeypatch.syspath_prepend(fork.folder)
    plt.switch_backend("agg")
    text, namespace = page.read_text(encoding="utf-8"), {"__name__": "__main__"}
    for block in BLOCK.finditer(text):
        language, code = block.groups()
        if named := re.match(r"(?:# @package .*\n)?# ([\w/]+\.(py|yaml))\n", code):
            Path(named[1]).parent.mkdir(parents=True, exist_ok=True)
            Path(named[1]).write_text(code, encoding="utf-8")
        elif language == "python":
            above = "\n" * text.count("\n", 0, block.start(2))  # so that errors give the line
            exec(compile(above + code, page, "exec"), namespace)
        elif language == "sh" and page in WITH_COMMANDS:
            for line in code.replace("\\\n", "").splitlines():
                python, flag, module, *options = shlex.split(line, comments=True)
                assert (python, flag) == ("python", "-m")
                print(fork(module.removeprefix("isp."), *options))
    plt.close("all")
    for name in re.findall(r"\]\(pictures/(.+?)\)", text):
        with Image.open(name) as picture:
            if os.environ.get("ISP_REDRAW"):
                kept = page.parent / "pictures" / name
                kept.parent.mkdir(parents=True, exist_ok=True)
                picture.convert("RGB").quantize(method=Image.Quantize.MAXCOVERAGE).save(kept)


@each_page
def test_the_links_lead_somewhere(page):
    for target, anchor in re.findall(r"\]\((?!https?:)([^)#]*)#?([^)]*)\)", _prose(page)):
        path = page.parent / target if target else page
        assert path.exists(), target
        if anchor:
            headings = re.findall(r"^#+ (.*)", _prose(path), re.MULTILINE)
            anchors = [re.sub(r"[^\w -]", "", h).lower().replace(" ", "-") for h in headings]
            assert anchor in anchors, f"{target}#{anchor}"


def test_the_reference_describes_every_public_name(tmp_path):
    process = CONTEXT.Process(target=build, args=[tmp_path])  # as pdoc alters what it reads
    process.start()
    process.join()
    assert process.exitcode == 0
    for module, names in public_names().items():
        assert f"`{module}`" in (DOCS / "api.md").read_text(encoding="utf-8")
        page = (tmp_path / f"{module.replace('.', '/')}.html").read_text(encoding="utf-8")
        for name in names:
            entry = re.search(f'<section id="{name}">.*?</section>', page, re.DOTALL)
            assert entry and (name.isupper() or 'class="docstring"' in entry[0]), (module, name)


@each_page
def test_the_examples_import_public_names_only(page):
    text = page.read_text(encoding="utf-8")
    for module, names in re.findall(r"^from (isp\S*) import (.*)", text, re.MULTILINE):
        assert set(names.split(", ")) <= set(public_names()[module])


def _prose(page):
    return BLOCK.sub("", page.read_text(encoding="utf-8"))
