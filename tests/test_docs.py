"""The commands and code in the docs and examples run as written."""

import re
import shlex
import subprocess
import sys

import pytest
from support import ROOT, cli

from trimtab.views import reference

PAGES = [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))]
BLOCK = re.compile(r"```(sh|python)\n(.*?)```", re.DOTALL)


@pytest.mark.parametrize(
    "page", [p for p in PAGES if BLOCK.search(p.read_text())], ids=lambda p: p.name
)
def test_a_pages_blocks_run(page, tmp_path):
    (tmp_path / "examples").symlink_to(ROOT / "examples")
    for language, block in BLOCK.findall(page.read_text()):
        if language == "python":
            subprocess.run([sys.executable, "-c", block], check=True)
        for line in block.splitlines() if language == "sh" else ():
            program, *words = shlex.split(line, comments=True)
            done = cli(*words)
            assert (program, done.returncode) == ("trimtab", 0), done.stderr


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_somewhere(page):
    links = re.findall(r"\]\(([^)#]+)", page.read_text())
    assert [link for link in links if not (page.parent / link).exists()] == []


def test_the_network_example_runs():
    subprocess.run([sys.executable, ROOT / "examples/own_network.py"], check=True)


def test_the_settings_page_is_current():
    assert reference.as_markdown() in (ROOT / "docs/settings.md").read_text()
