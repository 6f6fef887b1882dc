"""Where `play` shows its pictures."""

import io
import os
from collections.abc import Callable
from pathlib import Path
from typing import Any, Self

import numpy as np

from trimtab.arrays import Array
from trimtab.errors import InputError, import_extra
from trimtab.runs import files

MOST_FRAMES = 500
WIDEST = 480
SMALLEST = 160
_DRIVERS = ("SDL_AUDIODRIVER", "SDL_VIDEODRIVER")


def _as_rgb(picture: Array) -> Array:
    picture = np.asarray(picture)
    if picture.dtype.kind == "f" and picture.max() <= 1:
        picture = picture * 255
    picture = np.atleast_3d(picture).astype(np.uint8)
    picture = picture[..., :3] if picture.shape[2] >= 3 else picture[..., :1].repeat(3, axis=2)
    zoom = -(-SMALLEST // max(picture.shape[:2]))
    return picture.repeat(zoom, axis=0).repeat(zoom, axis=1)


class Gif:
    """A long episode is thinned out and plays faster, so that memory stays bounded."""

    fps = 30.0

    def __init__(self, path: Path) -> None:
        self._path, self._image = path, import_extra("PIL.Image", "render")
        if path.suffix.lower() != ".gif" or not path.parent.is_dir() or path.is_dir():
            raise InputError(
                f"--gif takes a file name that ends in .gif, in a folder that exists, not {path}."
            )
        self._frames: list[Any] = []
        self._seen, self._stride = 0, 1

    def __enter__(self) -> Self:
        # Nothing is shown or heard, and SDL complains where it looks for a screen in vain.
        self._unset = [name for name in _DRIVERS if name not in os.environ]
        os.environ.update(dict.fromkeys(self._unset, "dummy"))
        return self

    def show(self, draw: Callable[[], Array]) -> None:
        if self._seen % self._stride == 0:
            frame = self._image.fromarray(_as_rgb(draw()))
            frame.thumbnail((WIDEST, WIDEST))
            self._frames.append(frame.quantize(method=self._image.Quantize.FASTOCTREE))
        self._seen += 1
        if len(self._frames) > MOST_FRAMES + 1:
            self._frames, self._stride = self._frames[::2], 2 * self._stride

    def __exit__(self, failure: object, *_: object) -> None:
        for name in self._unset:
            os.environ.pop(name, None)
        if failure is None:
            data = io.BytesIO()
            # Browsers slow down a GIF whose frames last under 20 ms.
            timing = {"duration": max(20, round(1000 / self.fps)), "loop": 0}
            self._frames[0].save(
                data, "GIF", save_all=True, append_images=self._frames[1:], **timing
            )
            files.write_atomically(self._path, data.getvalue())


class Window:
    fps = 30.0

    def __init__(self, title: str) -> None:
        os.environ.setdefault("PYGAME_HIDE_SUPPORT_PROMPT", "1")
        self._title, self._pygame = title, import_extra("pygame", "render")
        self._surface: Any = None

    def __enter__(self) -> Self:
        display = self._pygame.display
        try:
            display.init()
            unseen = (
                display.get_driver() in ("offscreen", "dummy")
                and "SDL_VIDEODRIVER" not in os.environ
            )
        except self._pygame.error:
            unseen = True
        if unseen:
            raise InputError("There is no screen for a window. Write a file with --gif FILE.gif.")
        self._clock = self._pygame.time.Clock()
        return self

    def show(self, draw: Callable[[], Array]) -> None:
        pygame, picture = self._pygame, _as_rgb(draw()).swapaxes(0, 1)
        if self._surface is None:
            self._surface = pygame.display.set_mode(picture.shape[:2])
            pygame.display.set_caption(self._title)
        self._surface.blit(pygame.surfarray.make_surface(picture), (0, 0))
        pygame.display.flip()
        self._clock.tick(self.fps)
        if any(event.type == pygame.QUIT for event in pygame.event.get()):
            raise KeyboardInterrupt

    def __exit__(self, *_: object) -> None:
        self._pygame.display.quit()
