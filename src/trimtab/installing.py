"""The command that adds an extra to this very installation."""

import re
import shlex
import sys
from importlib.metadata import PackageNotFoundError, requires
from importlib.util import find_spec


def command_for(extra: str) -> str:
    """It names the extra's packages, and never trimtab: on PyPI that name is not ours."""
    # Environments that uv makes have no pip.
    installer = (
        [sys.executable, "-m", "pip", "install"]
        if find_spec("pip")
        else ["uv", "pip", "install", "--python", sys.executable]
    )
    words = installer + (_packages(extra) or [f".[{extra}]"])
    if sys.platform == "win32":  # where quotes are double, and > would redirect
        return " ".join(f'"{word}"' if re.search("[ <>,]", word) else word for word in words)
    return shlex.join(words)


def _packages(extra: str) -> list[str]:
    try:
        listed = requires("trimtab") or []
    except PackageNotFoundError:  # a checkout that was never installed
        return []
    matches = (re.fullmatch(rf"(.+); extra == ['\"]{extra}['\"]", line) for line in listed)
    return [match[1].strip() for match in matches if match]
