"""Reads and writes Minari data sets on this machine. Nothing is ever downloaded."""

import os
import re
import shutil
from collections.abc import Callable, Iterable
from pathlib import Path
from typing import Any

import gymnasium
import numpy as np

from trimtab.arrays import Array
from trimtab.demos import played
from trimtab.demos.log import Log, Seen, parts_of, shaped
from trimtab.envs import spaces
from trimtab.envs.faults import BadValue, summary
from trimtab.envs.interface import Interface
from trimtab.envs.rollouts import Episode
from trimtab.errors import InputError, import_extra
from trimtab.runs import files
from trimtab.runs.folder import check_makeable

DATA, METADATA = "data", "metadata.json"
MASK = "action_mask"  # the entry of the infos


def home() -> Path:
    """Where Minari keeps data sets by id. Asking Minari itself would make the folder."""
    return Path(os.environ.get("MINARI_DATASETS_PATH") or "~/.minari/datasets").expanduser()


def data_folder(path: Path) -> Path | None:
    """The folder with the data, if `path` is a data set, that folder, or a file of it."""
    inside = path.name == METADATA or path.suffix == ".hdf5"
    places = [path.parent] if inside else [path / DATA, path]
    if path.suffix in (".arrow", ".parquet"):  # each episode has a folder
        places = [path.parent.parent]
    return next((place for place in places if (place / METADATA).is_file()), None)


def storage_class() -> Any:
    for module in ("h5py", "PIL"):
        import_extra(module, "minari")
    return import_extra("minari.dataset.minari_storage", "minari").MinariStorage


def read(folder: Path, interface: Interface, check_size: Callable[[int], None]) -> Log:
    storage, origin = storage_class(), str(folder.parent if folder.name == DATA else folder)
    try:
        about = storage.read_raw_metadata(folder)
        # Minari would build the environment that the file names, and so run a stranger's code.
        if not {"observation_space", "action_space"} <= about.keys():
            raise InputError(
                f"{origin} does not state its spaces. Write it again with a newer Minari."
            )
        if about.get("data_format") in ("arrow", "parquet"):
            import_extra("pyarrow", "minari")
        store = storage.read(folder)
        _check_spaces(origin, store, interface)
        check_size(store.total_steps)
        episodes = [e for e in store.get_episodes(range(store.total_episodes)) if len(e["rewards"])]
        if interface.masked and all(MASK in (episode["infos"] or ()) for episode in episodes):
            episodes = [e | {"masks": _flat_masks(e, interface)} for e in episodes]
    except InputError:
        raise
    except BadValue as error:
        raise InputError(f"In {origin}, {error}.") from None
    except Exception as error:
        raise InputError(f"Minari cannot read {origin}: {summary(error)}.") from None
    if not episodes:
        raise InputError(f"{origin} holds no steps.")
    log = _log(origin, episodes, interface)
    if store.jpeg_encoding and _has_jpeg(store.observation_space):
        log.notes.append(
            f"{origin} keeps its images as JPEG, so they differ from what the policy will see."
            " For exact ones, collect with jpeg_encoding=False."
        )
    return log


def _has_jpeg(space: Any) -> bool:
    is_image = import_extra("minari.dataset.minari_storage", "minari").is_image_space
    return is_image(space) or any(map(_has_jpeg, _subspaces(space)))


def _subspaces(space: Any) -> Iterable[Any]:
    parts = getattr(space, "spaces", ())
    return parts.values() if isinstance(parts, dict) else parts


def _check_spaces(origin: str, store: Any, interface: Interface) -> None:
    for name in ("observation_space", "action_space"):
        theirs, ours = getattr(store, name), getattr(interface, name)
        if spaces.layout(spaces.describe(theirs, name, True)) != spaces.layout(ours):
            mine = spaces.build(ours)
            first, second = (
                f"{s}" + f" with shape {s.shape}" * (s.shape is not None) for s in (theirs, mine)
            )
            raise InputError(
                f"The demonstrations do not fit the environment: the {name} of {origin} is"
                f" {first}, but the environment's is {second}."
            )


def _log(origin: str, episodes: list[dict[str, Any]], interface: Interface) -> Log:
    lengths = [len(episode["rewards"]) for episode in episodes]
    ends = np.cumsum(lengths) - 1

    def place(step: int) -> str:
        number = np.searchsorted(ends, step)
        index = step - ends[number] + lengths[number] - 1
        return f"{origin}, episode {episodes[number]['id']}, step {index}"

    def joined(name: str, pick: Any, more: int, rows: slice = slice(None)) -> Array:
        arrays = [pick(episode[name]) for episode in episodes]
        for episode, array, length in zip(episodes, arrays, lengths, strict=True):
            if len(array) != length + more:
                problem = f"has {len(array)} {name} for {length} steps"
                raise InputError(f"Episode {episode['id']} of {origin} {problem}.")
        return np.concatenate([array[rows] for array in arrays])

    def leaves(role: str, name: str, *which: Any) -> list[Array]:
        parts = parts_of(role, interface)
        return [shaped(origin, role, part, joined(name, part.pick, *which)) for part in parts]

    def seen(rows: slice) -> Seen:
        masks = joined("masks", np.asarray, 1, rows) if "masks" in episodes[0] else None
        return Seen(leaves("obs", "observations", 1, rows), masks)

    last = np.zeros(ends[-1] + 1, bool)
    last[ends] = True
    terminated = last & (joined("terminations", np.ravel, 0) != 0)
    actions, rewards = leaves("action", "actions", 0), joined("rewards", np.ravel, 0)
    return Log(
        place, seen(slice(-1)), actions, last, terminated, rewards, seen(slice(-1, None)), ends
    )


def _flat_masks(episode: dict[str, Any], interface: Interface) -> Array:
    masks = _nested(episode["infos"][MASK])
    if isinstance(masks, np.ndarray):
        return masks.reshape(len(masks), -1)
    rows = (spaces.row_of(masks, step) for step in range(len(episode["rewards"]) + 1))
    return np.array([*map(interface.actions.flat_mask, rows)])


def _nested(stored: Any) -> Any:
    """Infos keep a tuple as a dict, whose keys are _index_0, ... in HDF5 and 0, ... in Arrow."""
    if not isinstance(stored, dict):
        return stored
    parts = {key.removeprefix("_index_"): _nested(part) for key, part in stored.items()}
    places = [str(place) for place in range(len(parts))]
    return tuple(parts[place] for place in places) if parts.keys() == {*places} else parts


def check_free(path: Path) -> None:
    check_makeable(path)
    if (path / DATA).exists() or (path / METADATA).exists():
        raise InputError(
            f"{path} already holds data, which is left untouched. Choose another --out."
        )


def _name_at_home(path: Path) -> str | None:
    path, root = path.resolve(), home().resolve()
    return path.relative_to(root).as_posix() if root in path.parents else None


def dataset_id(path: Path) -> str:
    """A valid id. In Minari's home, it is the one that the data set is found by."""
    name = re.sub(r"[^\w/-]+", "-", _name_at_home(path) or path.resolve().name)
    return name if re.search(r".-v\d+$", name) else f"{name or 'demos'}-v0"


def notes(path: Path) -> list[str]:
    if _name_at_home(path) in (None, dataset_id(path)):
        return []
    return [f"Minari can list this data set only under a name such as {dataset_id(path)}."]


def write(
    path: Path,
    interface: Interface,
    observed: spaces.Space,
    episodes: Iterable[Episode],
    about: dict[str, Any],
) -> None:
    """Write episodes as they come. The data set appears whole, or not at all."""
    storage, minari = storage_class(), import_extra("minari", "minari")
    _check_storable(observed)
    _check_storable(acted := spaces.build(interface.action_space))
    # The old Gym's spaces are built anew. Only the environment's own knows its texts.
    both = (
        observed
        if isinstance(observed, gymnasium.Space)
        else spaces.build(interface.observation_space),
        acted,
    )
    # Minari measures its files wrongly under a relative path.
    made, partial = not path.exists(), path.absolute() / f".{DATA}-{os.getpid()}.partial"
    try:
        with files.writing(path):
            partial.mkdir(parents=True)
            store = storage.new(partial, *both, jpeg_encoding=False)
            store.update_metadata(
                about | {"dataset_id": dataset_id(path), "minari_version": minari.__version__}
            )
            store.update_episodes(_buffer(minari, interface, episode) for episode in episodes)
            partial.rename(path / DATA)
    finally:
        shutil.rmtree(partial, ignore_errors=True)
        if made and path.is_dir() and not any(path.iterdir()):
            path.rmdir()


def _check_storable(space: Any) -> None:
    parts = getattr(space, "spaces", None)
    if isinstance(parts, dict):
        for name in parts:
            if not isinstance(name, str) or "/" in name or name in ("", "."):
                raise InputError(f"Minari cannot store a space with the key {name!r}. Rename it.")
    if not any(kind.__name__ in (*spaces.KINDS, "Text") for kind in type(space).__mro__):
        raise InputError(f"Minari cannot store the space {space!r:.80}.")
    for part in _subspaces(space):
        _check_storable(part)


def _buffer(minari: Any, interface: Interface, episode: Episode) -> Any:
    masks = played.masks_of(episode, interface)
    last = np.arange(len(episode.rewards)) == len(episode.rewards) - 1
    return minari.data_collector.EpisodeBuffer(
        seed=episode.seed,
        observations=played.stacked(interface.observation_space, episode.observations),
        actions=played.stacked(interface.action_space, episode.actions),
        rewards=np.array(episode.rewards, float),
        terminations=last & episode.terminated,
        truncations=last & (not episode.terminated),
        infos={} if masks is None else {MASK: masks},
    )
