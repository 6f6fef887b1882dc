"""Where `play` shows its pictures."""

import io
import os
import sys
import warnings
from collections.abc import Callable
from concurrent.futures import Future, ThreadPoolExecutor, wait
from math import ceil, inf
from typing import Any, Self

import numpy as np

from trimtab.arrays import Array
from trimtab.errors import InputError, import_extra

MOST_FRAMES = 500
MOST_FPS = 30
WIDEST = 640
SMALLEST = 160
_SAMPLE = 10  # frames, from which the size of the rest is guessed
# On Linux, SDL complains where it looks for a screen in vain. With "dummy", some draw nothing.
_DRIVERS = {"SDL_AUDIODRIVER": "dummy"} | (
    {"SDL_VIDEODRIVER": "offscreen"} if sys.platform == "linux" else {}
)


def _as_rgb(picture: Array) -> Array:
    picture = np.asarray(picture)
    if picture.dtype.kind == "f" and picture.max() <= 1:
        picture = picture * 255
    picture = np.atleast_3d(picture).astype(np.uint8, copy=False)
    picture = picture[..., :3] if picture.shape[2] >= 3 else picture[..., :1].repeat(3, axis=2)
    zoom = -(-SMALLEST // max(picture.shape[:2]))
    return picture if zoom == 1 else picture.repeat(zoom, axis=0).repeat(zoom, axis=1)


class Gif:
    """A long episode is thinned out and plays faster, so that memory stays bounded.

    Only as much of its beginning is kept as fits in `most_bytes`.
    """

    fps = 30.0

    def __init__(self, most_bytes: float = inf) -> None:
        self._image, self._most_bytes = import_extra("PIL.Image", "render"), most_bytes
        self._frames: list[Future[Any]] = []
        self._seen, self._thinning, self._room = 0, 1, inf

    def __enter__(self) -> Self:
        self._unset = [name for name in _DRIVERS if name not in os.environ]
        os.environ.update({name: _DRIVERS[name] for name in self._unset})
        self._painter = ThreadPoolExecutor(1)  # Pillow picks colours while the next frame is drawn
        return self

    def __exit__(self, *_: object) -> None:
        self._painter.shutdown()
        for name in self._unset:
            os.environ.pop(name, None)

    @property
    def _stride(self) -> int:
        return ceil(self.fps / MOST_FPS)

    def show(self, draw: Callable[[], Array]) -> None:
        frames = self._frames
        if self._seen % (self._stride * self._thinning) == 0 and len(frames) < self._room:
            picture = self._image.fromarray(_as_rgb(draw()))
            wait(frames[-2:-1])
            frames.append(self._painter.submit(self._painted, picture))
            if len(frames) == _SAMPLE and self._most_bytes < inf:
                growth = len(self._encoded(_SAMPLE)) - len(self._encoded(1))
                self._room = self._most_bytes * (_SAMPLE - 1) / max(growth, 1)
        self._seen += 1
        if len(frames) > MOST_FRAMES + 1:
            self._frames, self._thinning = frames[::2], 2 * self._thinning

    def _painted(self, picture: Any) -> Any:
        picture = picture.reduce(ceil(max(picture.size) / WIDEST))
        return picture.quantize(method=self._image.Quantize.FASTOCTREE)

    def _encoded(self, count: int) -> bytes:
        first, *rest = (frame.result() for frame in self._frames[:count])
        data, duration = io.BytesIO(), round(1000 * self._stride / self.fps)
        # Optimising would take as long as all else together.
        options = {"duration": duration, "loop": 0, "optimize": False}
        first.save(data, "GIF", save_all=True, append_images=rest, **options)
        return data.getvalue()

    def data(self) -> bytes:
        if all(len(frame.result().getcolors()) == 1 for frame in self._frames):
            warnings.warn("Every picture is one flat colour. Check render().", stacklevel=2)
        count = len(self._frames)
        while len(data := self._encoded(count)) > self._most_bytes and count > 1:
            count = max(1, int(0.95 * count * self._most_bytes / len(data)))
        return data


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
