import os
from pathlib import Path

from trimtab.native import cache

FOLDER = Path("cache")


def test_what_was_used_longest_ago_makes_room(monkeypatch):
    monkeypatch.setattr(cache, "MOST_BYTES", 2500)
    for key in "ab":
        cache.kept(FOLDER, key, lambda: bytes(1000))
        for file in FOLDER.iterdir():
            os.utime(file, (0, file.stat().st_mtime - 10))
    assert cache.kept(FOLDER, "a", str) == bytes(1000)
    cache.kept(FOLDER, "c", lambda: bytes(1000))
    assert [cache.kept(FOLDER, key, str) for key in "acb"] == [bytes(1000), bytes(1000), ""]


def test_a_full_disk_leaves_nothing_behind(monkeypatch):
    def fill(file, data):
        file.touch()
        raise OSError("No space left on device")

    monkeypatch.setattr(Path, "write_bytes", fill)
    assert cache.kept(FOLDER, "a", lambda: 1) == 1 and not list(FOLDER.iterdir())


def test_a_folder_that_cannot_be_made_only_costs_time():
    FOLDER.touch()
    assert [cache.kept(FOLDER / "native", "a", make) for make in (int, str)] == [0, ""]


def test_other_source_finds_nothing(monkeypatch):
    cache.kept(FOLDER, "a", int)
    monkeypatch.setattr(cache, "_MADE_BY", "another release")
    assert cache.kept(FOLDER, "a", str) == ""
