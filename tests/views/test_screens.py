import io
import os

import numpy as np
import pytest
from PIL import Image

from trimtab.views.screens import Gif


def filmed(screen, count, fps=30, size=200):
    rng, drawn = np.random.default_rng(0), []
    screen.fps = fps
    with screen:
        for _ in range(count):
            screen.show(lambda: drawn.append(0) or rng.integers(0, 255, (size, size, 3), np.uint8))
    return len(drawn), screen.data()


def test_a_quick_world_is_shown_in_real_time_with_fewer_frames():
    drawn, data = filmed(Gif(), 20, fps=100, size=700)
    picture = Image.open(io.BytesIO(data))
    assert (drawn, picture.n_frames, picture.info["duration"]) == (5, 5, 40)
    assert picture.size == (350, 350)


def test_frames_that_cannot_fit_are_never_drawn():
    drawn, data = filmed(Gif(1_000_000), 400)
    assert 800_000 < len(data) <= 1_000_000
    assert drawn < 1.2 * Image.open(io.BytesIO(data)).n_frames


def test_drawing_is_not_switched_off_and_a_blank_film_is_pointed_out(monkeypatch):
    monkeypatch.delenv("SDL_VIDEODRIVER")
    with Gif() as screen:
        assert os.environ.get("SDL_VIDEODRIVER") != "dummy"  # highway-env then draws nothing
        screen.show(lambda: np.zeros((8, 8, 3)))
    assert "SDL_VIDEODRIVER" not in os.environ
    with pytest.warns(UserWarning, match="one flat colour"):
        screen.data()
