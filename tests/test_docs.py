"""The manual is true to the program: its commands and code run, and its names and links exist.

`sh` and `python` blocks run as written. The commands of `console` blocks run on small budgets.
"""

import ast
import re
import runpy
import shlex
import subprocess
import sys
import tomllib
from pathlib import Path

import pytest
from support import ROOT, cli

import trimtab
from trimtab.cli import reference
from trimtab.settings.schema import ALGORITHMS

PAGES = [ROOT / "README.md", ROOT / "CHANGELOG.md", *sorted(ROOT.glob("docs/*.md"))]
EXAMPLES = sorted([*ROOT.glob("examples/*.py"), *ROOT.glob("examples/*.toml")])
BLOCK = re.compile(r"^```(\w*)\n(.*?)^```", re.DOTALL | re.MULTILINE)
COMMANDS = reference.commands()
SETTINGS = {name for kind in ALGORITHMS.values() for name in kind.model_fields}
SMALL = {"train": ["--steps", 2048], "audit": ["--steps", 2048], "doctor": ["--seeds", 3]}
SMALL |= {"compare": ["--steps", 2048, "--seeds", 2], "tune": ["--steps", 2048, "--trials", 2]}
SMALL |= {"robustness": ["--points", 2, "--episodes", 2]}


def each(pages):
    return pytest.mark.parametrize("page", list(pages), ids=lambda page: page.name)


def blocks(page, *languages):
    return [found for found in BLOCK.findall(page.read_text()) if found[0] in languages]


def prompted(page, prompt):
    lines = (line for _, block in blocks(page, "console") for line in block.splitlines())
    return [line.removeprefix(prompt) for line in lines if line.startswith(prompt)]


def spans(page):
    prose = BLOCK.sub("", page.read_text()).replace("\n", " ").replace(r"\|", "|")
    return re.findall(r"`([^`]+)`", prose)


def runnable(page):
    """All but what needs a cluster or never ends."""
    every = (shlex.split(line, comments=True) for line in prompted(page, "$ "))
    return [
        words[1:] for words in every if words[0] == "trimtab" and not {"--ray", "watch"} & {*words}
    ]


@pytest.fixture
def _beside_the_examples():
    Path("examples").symlink_to(ROOT / "examples")


@each(page for page in PAGES if blocks(page, "sh", "python"))
def test_a_pages_blocks_run(page, _beside_the_examples):
    for language, block in blocks(page, "sh", "python"):
        if language == "python":
            subprocess.run([sys.executable, "-c", block], check=True)
        for line in block.splitlines() if language == "sh" else ():
            program, *words = shlex.split(line, comments=True)
            done = cli(*words)
            assert (program, done.returncode) == ("trimtab", 0), done.stderr


@pytest.mark.extras
@each(filter(runnable, PAGES))
def test_a_pages_longer_commands_run_on_small_budgets(page, _beside_the_examples):
    for words in runnable(page):
        fewer = SMALL.get(words[0], []) if words[0] != "doctor" or "--verify" in words else []
        done = cli(*words, *fewer)
        found_something = words[0] in ("check", "doctor", "audit") and done.returncode == 1
        assert done.returncode == 0 or found_something, done.stderr
        assert not re.search("^(error:|Traceback)", done.stderr, re.MULTILINE), done.stderr


@each(PAGES)
def test_no_block_hides_from_the_tests(page):
    languages = {language for language, _ in BLOCK.findall(page.read_text())}
    assert languages <= {"sh", "python", "console", "text", "toml", "yaml", "json"}
    assert not [b for _, b in blocks(page, "console", "text") if re.match(r"trimtab \w", b)]


@each(PAGES)
def test_commands_that_do_not_run_here_are_valid(page):
    for line in prompted(page, ">>> "):
        ast.parse(line)
    for line in prompted(page, "$ "):
        program, first, *rest = shlex.split(line, comments=True)
        if program == "trimtab":
            COMMANDS[first].make_context(first, rest)
        elif program == "make":
            assert re.search(f"^{first}:", (ROOT / "Makefile").read_text(), re.MULTILINE), line
        elif program == "pip":
            project = tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]
            extras = {*re.findall(r"\w+", "".join(re.findall(r"(?:\.|trimtab)\[(.*?)\]", line)))}
            assert extras <= project["optional-dependencies"].keys(), line
            assert not re.search(r"install \W?trimtab(?!\S* @)", line), "that name is not ours"
        else:
            assert program == "python" and (ROOT / first).is_file(), line


@each([*PAGES, *EXAMPLES])
def test_names_exist(page):
    text = page.read_text()
    mentions = spans(page) if page.suffix == ".md" else re.findall(r"(?:: |#  +)(trimtab .*)", text)
    flags = {
        name: {flag for p in command.params for flag in (*p.opts, *p.secondary_opts)} | {"--help"}
        for name, command in COMMANDS.items()
    }
    for mention in mentions:
        first = mention.removeprefix("trimtab ").split()[0]
        assert first in {*flags, "--help", "--version"} or mention[:8] != "trimtab ", mention
        if first in flags:
            assert {*re.findall(r"(?<!\S)--[a-z-]+", mention)} <= flags[first], mention
    assert {*re.findall(r"--set ([a-z_]+)=", text)} <= SETTINGS
    assert {*re.findall(r"\btrimtab\.(\w+)\(", text)} <= {*dir(trimtab), "SB3Callback"}
    paths = re.findall(r"\b(?:benchmarks|examples|tests)/[\w/-]+\.\w+", text)
    assert [path for path in paths if not (ROOT / path).exists()] == []


@each(PAGES)
def test_links_lead_somewhere(page):
    for file, anchor in re.findall(r"\]\((?!https:)([^)#]*)#?([^)]*)\)", page.read_text()):
        target = page.parent / file if file else page
        assert target.exists(), file
        if anchor:
            headings = re.findall(r"(?m)^#+ (.*)", BLOCK.sub("", target.read_text()))
            slugs = [re.sub(r"[^\w -]", "", h.lower()).replace(" ", "-") for h in headings]
            assert anchor in slugs, f"{file}#{anchor}"


def test_the_readme_lists_every_page():
    readme = (ROOT / "README.md").read_text()
    assert [page.name for page in ROOT.glob("docs/*.md") if f"docs/{page.name}" not in readme] == []


def test_the_changelog_begins_with_this_version():
    versions = re.findall(r"(?m)^## (\d\S*)", (ROOT / "CHANGELOG.md").read_text())
    assert versions[0] == trimtab.__version__


@pytest.mark.parametrize("name", ["commands.md", "settings.md"])
def test_a_generated_page_is_current(name):
    generator = runpy.run_path(ROOT / "docs/generate.py")
    _, written = (ROOT / "docs" / name).read_text().split(generator["MARK"])
    assert written.strip() == generator["SOURCES"][name](), "run `make docs`"


def test_the_network_example_runs():
    subprocess.run([sys.executable, ROOT / "examples/own_network.py"], check=True)


def test_the_remedies_example_trains(train):
    run = train("Pendulum-v1", config=ROOT / "examples/pendulum_remedies.toml", eval_episodes=1)
    assert run.settings["adaptive_clip"]
