import json
import shutil
import urllib.error
import urllib.request
from contextlib import closing
from pathlib import Path

import numpy as np
import pytest
from support import cli

import trimtab
from trimtab.views import run_charts

HOSTILE = "<img src=x onerror='window.hit=1'>"


@pytest.fixture
def lost(train):
    return train("CartPole-v1", steps=12_000, learning_rate=3, out="runs/lost")


def recorded(recorder, steps):
    rng = np.random.default_rng(0)
    for step in range(1, steps + 1):
        recorder.step([0.0], 0, rng.normal(), step % 10 == 0)
    return recorder


def hostile_run():
    settings = {HOSTILE: f"</script>{HOSTILE}"}
    return recorded(trimtab.Recorder(f"runs/{HOSTILE}", quiet=True, **settings), 3000)


def test_a_report_has_findings_first_and_every_chart(lost):
    result = json.loads(cli("report", lost.path, "--json").stdout)
    page = Path(result["report"]).read_text()
    page = page[page.index("<main>") :]
    parts = ["error[updates-too-large]", "Moving return", "Value loss", "Policy loss"]
    parts += ["Action variance", "Entropy", "Clip fraction", "Explained variance", "Advantages"]
    parts += ["Actions taken", "data:image/gif", "Settings"]
    places = [page.index(part) for part in parts]
    assert places == sorted(places)
    assert "srcdoc=" in lost._repr_html_()


def test_a_report_overwrites_only_its_own_kind(lost):
    Path("report.html").write_text("mine")
    for runs, out in (([lost, hostile_run()], None), ([lost], "report.html")):
        with pytest.raises(trimtab.InputError, match="left untouched"):
            trimtab.report(runs, out=out)
    with pytest.raises(trimtab.InputError, match=r"\.html"):
        trimtab.report(lost, out=lost.path / "run.json")
    assert Path("report.html").read_text() == "mine"
    assert trimtab.report(lost, gif=False) == trimtab.report(lost, gif=False)


def test_a_report_does_not_move_an_instance(train):
    import gymnasium as gym

    run = train(gym.make("CartPole-v1", render_mode="rgb_array"), steps=100, eval_episodes=1)
    assert "may be a real one" in Path(trimtab.report(run)).read_text()


def test_watch_answers_this_machine_alone():
    with closing(trimtab.watch(hostile_run(), wait=False)) as server:
        assert server.server_address[0] == "127.0.0.1"
        with urllib.request.urlopen(f"{server.url}body") as answer:
            assert HOSTILE not in answer.read().decode()
        for path, headers, status in [
            ("body", {"If-None-Match": answer.headers["ETag"]}, 304),
            ("", {"Host": "other.example"}, 403),
            ("recording.json", {}, 404),
        ]:
            with pytest.raises(urllib.error.HTTPError) as refusal:
                urllib.request.urlopen(urllib.request.Request(server.url + path, headers=headers))
            assert refusal.value.code == status


@pytest.fixture
def browser():
    from playwright.sync_api import sync_playwright

    if not (chromium := shutil.which("chromium")):
        pytest.skip("needs chromium on the PATH")
    quiet = ["--disable-background-networking", "--disable-component-update", "--disable-sync"]
    with sync_playwright() as playwright:
        page = playwright.chromium.launch(executable_path=chromium, args=quiet).new_page()
        trouble = []
        page.on("pageerror", lambda error: trouble.append(error))
        local = ("file:", "data:", "blob:", "http://127.0.0.1")
        page.on("request", lambda asked: asked.url.startswith(local) or trouble.append(asked.url))
        yield page
        assert trouble == []


@pytest.mark.extras
def test_every_chart_draws_offline_and_names_stay_text(lost, browser):
    browser.goto(Path(trimtab.report(lost, hostile_run())).absolute().as_uri())
    count = browser.locator("[data-figure]").count()
    assert count > 10
    assert (
        browser.locator("[data-figure]:has(.scatterlayer path, .heatmaplayer image)").count()
        == count
    )
    assert f"</script>{HOSTILE}" in browser.inner_text("main")
    assert browser.evaluate("window.hit") is None


@pytest.mark.extras
def test_the_live_page_follows_a_run(browser):
    recorder = hostile_run()
    with closing(trimtab.watch(recorder, wait=False)) as server:
        browser.goto(server.url)
        assert "in 3,000 steps" in browser.inner_text("main")
        recorded(recorder, 2000)
        browser.get_by_text("in 5,000 steps").wait_for()
        assert browser.locator(".scatterlayer path").count() > 0
    browser.get_by_text("has stopped").wait_for()
    assert browser.evaluate("window.hit") is None


def test_the_shades_of_actions_begin_at_never():
    taken = [np.array([0] * 26 + [1] * 24), np.array([0] * 25 + [1] * 25)]
    (cells,) = run_charts._shares(np.array([1, 2]), taken, 0)["data"]
    assert (cells["zmin"], cells["zmax"]) == (0, 0.52)
