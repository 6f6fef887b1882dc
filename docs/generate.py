"""Writes the parts of the manual that come from the code: `make docs`."""

from pathlib import Path

from trimtab.cli import reference as commands
from trimtab.views import reference as settings

MARK = "<!-- The rest is written by `make docs`. -->"
SOURCES = {"commands.md": commands.as_markdown, "settings.md": settings.as_markdown}

if __name__ == "__main__":
    for name, source in SOURCES.items():
        page = Path(__file__).with_name(name)
        head, _ = page.read_text().split(MARK)
        page.write_text(f"{head}{MARK}\n\n{source()}\n")
