"""On a cluster's node: the folder that stands for the sender's file system."""

import shutil
import tempfile
from pathlib import Path

_roots: list[Path] = []


def begin() -> None:
    _roots.append(Path(tempfile.mkdtemp(prefix="trimtab-sent-")))


def end() -> None:
    while _roots:
        shutil.rmtree(_roots.pop(), ignore_errors=True)


def local_path(senders: str) -> Path:
    """Where this process finds the file that has this absolute path on the sender's machine."""
    path = Path(senders)
    return _roots[-1] / path.relative_to(path.anchor) if _roots else path
