"""Reads values and config files as people type them."""

import ast
import json
import re
import tomllib
import warnings
from collections.abc import Iterable
from contextlib import suppress
from pathlib import Path
from typing import Any

from trimtab.errors import InputError

MAX_CONFIG_BYTES = 1_000_000
_OPTIONS = {"env", "out", "env_args", "eval_env", "config", "quiet", "network", "callback"}
_WORDS = {"true": True, "false": False, "none": None, "null": None}
# A value that TOML would refuse or might: True, None, relu, .5
_BARE_VALUE = re.compile(r"(?m)(^[ \t]*[\w.-]+[ \t]*=[ \t]*)([A-Za-z.][\w.-]*)(?=[ \t]*(#|$))")


def parse_value(text: str) -> Any:
    """A number, flag, list or table if the text spells one; otherwise the text."""
    text = text.strip()
    if text.lower() in _WORDS:
        return _WORDS[text.lower()]
    for parse in (json.loads, ast.literal_eval):
        with suppress(ValueError, SyntaxError, TypeError), warnings.catch_warnings(action="ignore"):
            value = parse(text)
            if isinstance(value, int | float | str | list | tuple | dict):
                return value
    return text


def parse_pairs(pairs: Iterable[str], flag: str) -> dict[str, Any]:
    parsed = {}
    for pair in pairs:
        key, equals, value = pair.partition("=")
        if not equals or not key.strip():
            raise InputError(f"{flag} takes KEY=VALUE, but got {pair!r}.")
        parsed[key.strip()] = parse_value(value)
    return parsed


def settings_from_pairs(pairs: Iterable[str]) -> dict[str, Any]:
    given = canonical(parse_pairs(pairs, "--set"))
    for name in given.keys() & _OPTIONS:
        raise InputError(f"{name} is not a setting: see `trimtab train --help` for the options.")
    return given


def canonical(values: dict[Any, Any]) -> dict[str, Any]:
    """Settings under their own names, with text turned into what it spells."""
    result: dict[str, Any] = {}
    for key, value in values.items():
        name = re.sub(r"[- ]", "_", str(key).strip().lower())
        if name in result:
            raise InputError(f"{name} is given twice.")
        value = value.tolist() if hasattr(value, "tolist") else value
        value = parse_value(value) if isinstance(value, str) else value
        result[name] = value.lower() if isinstance(value, str) else value
    return result


def read_config(path: Path) -> dict[str, Any]:
    """The options and settings in a TOML, YAML or JSON file, or in a run's folder."""
    path = path / "settings.json" if path.is_dir() else path
    parse = {".toml": _toml, ".yaml": _yaml, ".yml": _yaml, ".json": json.loads}.get(
        path.suffix.lower()
    )
    try:
        if path.stat().st_size > MAX_CONFIG_BYTES:
            raise ValueError(f"it is larger than {MAX_CONFIG_BYTES:,} bytes")
        if parse is None:
            raise ValueError("its name must end in .toml, .yaml or .json")
        config = parse(path.read_bytes())  # type: ignore[operator]
    except FileNotFoundError:
        raise InputError(f"The config file {path} does not exist.") from None
    except UnicodeDecodeError:
        raise InputError(f"Cannot read the config {path}: save it as UTF-8.") from None
    except (OSError, ValueError, RecursionError) as error:
        raise InputError(f"Cannot read the config {path}: {error}") from None
    if not isinstance(config, dict | None):
        raise InputError(f"The config {path} must hold names with values, such as `gamma: 0.98`.")
    config = canonical(config or {})
    section = config.pop("settings", None) or {}
    if not isinstance(section, dict) or not isinstance(config.get("env_args") or {}, dict):
        raise InputError(f"In {path}, `settings` and `env_args` must be tables of names.")
    for name in config.keys() & canonical(section).keys():
        raise InputError(f"{name} is given twice in {path}.")
    return config | canonical(section)


def _toml(data: bytes) -> Any:
    def quoted(match: re.Match[str]) -> str:
        return match[0] if match[2] in ("inf", "nan") else f'{match[1]}"\\u0000{match[2]}"'

    def unquoted(value: Any) -> Any:
        if isinstance(value, dict):
            return {key: unquoted(part) for key, part in value.items()}
        return parse_value(value[1:]) if isinstance(value, str) and value[:1] == "\0" else value

    text = "\n".join(data.decode("utf-8-sig").splitlines())
    with suppress(tomllib.TOMLDecodeError):
        return tomllib.loads(text)
    return unquoted(tomllib.loads(_BARE_VALUE.sub(quoted, text)))


def _yaml(data: bytes) -> Any:
    import yaml

    class Loader(yaml.SafeLoader):
        """YAML 1.1 reads 3e-4 and None as text, and lets a repeated key win in silence."""

        def construct_mapping(self, node: Any, deep: bool = False) -> Any:
            keys = [key.value for key, _ in node.value]
            for key, _ in node.value:
                if keys.count(key.value) > 1:
                    raise ValueError(f"{key.value} is given twice (line {key.start_mark.line + 1})")
            return super().construct_mapping(node, deep)

    def plain_text(loader: Any, node: Any) -> Any:
        return node.value if node.style else parse_value(node.value)

    Loader.add_constructor("tag:yaml.org,2002:str", plain_text)
    try:
        return yaml.load(data, Loader)
    except yaml.YAMLError as error:
        raise ValueError(" ".join(str(error).split())) from None
