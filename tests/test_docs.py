"""Runs each page's examples in order, in one namespace and one folder.

Those are all `python` blocks and, on the pages in WITH_COMMANDS, all `sh` blocks. A block whose
first line is a comment naming a .py or .yaml file is saved as that file instead.
"""

import re
import shlex
from pathlib import Path

import pytest

ROOT = Path(__file__).parent.parent
PAGES = [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))]
WITH_COMMANDS = ("configuration.md", "extending.md", "formats.md")


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_the_examples_run(page, fork, monkeypatch):
    monkeypatch.chdir(fork.folder)
    monkeypatch.syspath_prepend(fork.folder)
    text, namespace = page.read_text(encoding="utf-8"), {"__name__": "__main__"}
    for block in re.finditer(r"^```(\w*)\n(.*?)^```$", text, re.MULTILINE | re.DOTALL):
        language, code = block.groups()
        if named := re.match(r"# ([\w/]+\.(py|yaml))\n", code):
            Path(named[1]).parent.mkdir(parents=True, exist_ok=True)
            Path(named[1]).write_text(code, encoding="utf-8")
        elif language == "python":
            above = "\n" * text.count("\n", 0, block.start(2))  # so that errors give the line
            exec(compile(above + code, page, "exec"), namespace)
        elif language == "sh" and page.name in WITH_COMMANDS:
            for line in code.replace("\\\n", "").splitlines():
                python, flag, module, *options = shlex.split(line, comments=True)
                assert (python, flag) == ("python", "-m")
                fork(module.removeprefix("isp."), *options)
