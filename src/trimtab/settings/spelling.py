"""Reads values and config files as people type them."""

import ast
import json
import re
import tomllib
import warnings
from collections.abc import Callable, Iterable, Mapping
from contextlib import suppress
from pathlib import Path
from typing import Any

from trimtab.errors import InputError

MAX_CONFIG_BYTES = 1_000_000
_OPTIONS = {"env", "out", "env_args", "eval_env", "config", "quiet", "network", "callback"}
_OPTIONS |= {"seeds", "jobs", "ray", "send", "variants", "which", "trials", "grid", "ranges"}
_OBJECTS = {"potential", "baselines", "init", "demos", "columns", "clip_actions"}
_OPTIONS |= _OBJECTS
_NAMING = ("objective", "features")  # they hold the user's own names, whose spelling must stay
_WORDS = {"true": True, "false": False, "none": None, "null": None}
_ASSIGNMENT = re.compile(r"(?m)^([ \t]*[\w.-]+[ \t]*=[ \t]*)([^#\n]+)")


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


def parse_list(text: str) -> list[Any]:
    """Values between commas, where a comma in brackets belongs to its value."""
    return [parse_value(part) for part in re.findall(r"(?:\[[^]]*\]|[^,])+", text) if part.strip()]


def split_pairs(text: str) -> list[str]:
    """Take apart "algo=sac net_arch=[64, 64]"."""
    return re.split(r"[,;]?\s+(?=[\w.-]+\s*=)", text.strip()) if text.strip() else []


def parse_seconds(value: Any) -> float:
    """90, 90s, 10m or 1.5h."""
    match = re.fullmatch(r"(\d+\.?\d*)\s*(s|sec|m|min|h|)", str(value).strip().lower())
    if not match or not float(match[1]):
        raise InputError(f"A time is a number of seconds, or such as 10m or 2h, not {value!r}.")
    return float(match[1]) * {"m": 60, "h": 3600}.get(match[2][:1], 1)


def parse_pairs(
    pairs: Iterable[str], flag: str, parse: Callable[[str], Any] = parse_value
) -> dict[str, Any]:
    parsed = {}
    for pair in pairs:
        key, equals, value = pair.partition("=")
        if not equals or not key.strip():
            raise InputError(f"{flag} takes KEY=VALUE, but got {pair!r}.")
        parsed[key.strip()] = parse(value)
    return parsed


def settings_from_pairs(pairs: Iterable[str]) -> dict[str, Any]:
    given = canonical(parse_pairs(pairs, "--set"))
    refuse_options(given)
    return given


def _is_flag(value: Any) -> bool:
    return str(value).strip().lower() in ("true", "false", "1", "0", "yes", "no", "on", "off")


def names_controller(name: str, value: Any) -> bool:
    """REINFORCE has a setting `baseline`, which is a flag. Any other value is the option's."""
    return name == "baseline" and not _is_flag(value)


def refuse_options(given: Mapping[str, Any]) -> None:
    """What names code or a path never comes from a file."""
    for name in (k for k, v in given.items() if k in _OPTIONS or names_controller(k, v)):
        raise InputError(f"{name} is not a setting: see `trimtab train --help` for the options.")


def plain(value: Any) -> Any:
    """The same with Python's own numbers in the place of NumPy's, so that it can be saved."""
    if isinstance(value, dict):
        return {key: plain(part) for key, part in value.items()}
    if type(value) in (list, tuple):
        return type(value)(map(plain, value))
    return value.tolist() if hasattr(value, "tolist") else value


def setting_name(key: Any) -> str:
    return re.sub(r"[- ]", "_", str(key).strip().lower())


def canonical(values: dict[Any, Any]) -> dict[str, Any]:
    """Settings under their own names, with text turned into what it spells."""
    result: dict[str, Any] = {}
    for key, value in values.items():
        name = setting_name(key)
        if name in result:
            raise InputError(f"{name} is given twice.")
        if name in _OBJECTS or names_controller(name, value):
            result[name] = value
            continue
        if name in _NAMING:
            result[name] = None if str(value).lower() in ("none", "null") else plain(value)
            continue
        value = value if name == "env_args" else plain(value)
        value = parse_value(value) if isinstance(value, str) else value
        result[name] = value.lower() if isinstance(value, str) and name != "randomize" else value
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
    config |= canonical(section)
    refuse_options({k: v for k, v in config.items() if k not in ("env_args", "seeds")})
    return config


def _toml(data: bytes) -> Any:
    def quoted(match: re.Match[str]) -> str:
        """Hands a value that only Python would take, such as True, (8, 8) or .5, to our parser."""
        with suppress(tomllib.TOMLDecodeError):
            tomllib.loads(match[0])
            return match[0]
        value = match[2].strip()
        typed = re.fullmatch(r"[\w.-]+", value) or not isinstance(parse_value(value), str)
        return f"{match[1]}{json.dumps(chr(0) + value)} " if typed else match[0]

    def unquoted(value: Any) -> Any:
        if isinstance(value, dict):
            return {key: unquoted(part) for key, part in value.items()}
        return parse_value(value[1:]) if isinstance(value, str) and value[:1] == "\0" else value

    text = "\n".join(data.decode("utf-8-sig").splitlines())
    with suppress(tomllib.TOMLDecodeError):
        return tomllib.loads(text)
    return unquoted(tomllib.loads(_ASSIGNMENT.sub(quoted, text)))


def _yaml(data: bytes) -> Any:
    import yaml

    class Loader(yaml.SafeLoader):
        """YAML 1.1 reads 3e-4 as text and 12:30 as 750, and lets a repeated key win unseen."""

        def construct_mapping(self, node: Any, deep: bool = False) -> Any:
            keys = [key.value for key, _ in node.value]
            for key, _ in node.value:
                if keys.count(key.value) > 1:
                    raise ValueError(f"{key.value} is given twice (line {key.start_mark.line + 1})")
            return super().construct_mapping(node, deep)

    def plain_text(loader: Any, node: Any) -> Any:
        return node.value if node.style else parse_value(node.value)

    for kind in ("str", "int", "float", "timestamp"):
        Loader.add_constructor(f"tag:yaml.org,2002:{kind}", plain_text)
    try:
        return yaml.load(data, Loader)
    except yaml.YAMLError as error:
        raise ValueError(" ".join(str(error).split())) from None
