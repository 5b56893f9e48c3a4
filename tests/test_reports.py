import shutil
from pathlib import Path

import pytest
from driving import cli, cli_json, train
from large_report import invent_study
from playwright.sync_api import sync_playwright
from tasks import Constant

from taylorpg.storage.results import FAILED, FINISHED, Result

NASTY = '<img src="x" onerror="alert(1)"> $\\frac$ {{ 7*7 }}'


def text_of(path, *flags):
    return " ".join(Path(cli_json("report", path, *flags)["report"]).read_text(encoding="utf-8").split())


def test_a_study_report_says_who_wins_and_when_it_cannot_tell():
    levels = {"base": -200, "better": -100, "same": -201, "worse": -300}
    invent_study(Path("s"), ["A", "B"], list(levels), 5, lambda task, method, seed: levels[method] + 5.0 * seed)
    text = text_of("s")
    assert "better against base: it scores higher. The difference is 100 (88.47 to 111.5)." in text
    assert "same against base: these seeds cannot tell them apart" in text
    assert "worse against base, across tasks: it usually loses" in text
    assert "A: -380.5 to -80." in text
    assert "base against worse: it scores higher" in text_of("s", "--baseline=worse")
    assert "Did you mean 'base'?" in cli("report", "s", "--baseline=bass").stderr
    assert {path.name for path in Path("s/plots").iterdir()} == {
        f"study-{name}.{kind}" for name in ("1-A", "2-B", "overall") for kind in ("svg", "png")
    }


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize(
    ("seeds", "score", "says"),
    [
        (1, lambda task, method, seed: 1.0 + (method == "b"), "One seed gives no interval"),
        (3, lambda *_: 0.0, "cannot tell them apart"),
        (2, lambda *_: Result(), "Unfinished runs: 8"),
        (2, lambda *_: Result(FINISHED, None, [None] * 50), "none of their episodes ended: 8"),
        (3, lambda task, method, seed: Result() if (task, method) == ("B", "b") else seed, "B is left out"),
        (3, lambda task, method, seed: Result(FAILED, error="why") if method == "a" else seed, "Failed runs: 6"),
    ],
)
def test_a_study_report_copes_with_little_data(seeds, score, says):
    invent_study(Path("s"), ["A", "B"], ["a", "b"], seeds, score)
    text = text_of("s")
    assert says in text
    assert " nan" not in text
    assert "it scores" not in text


@pytest.mark.filterwarnings("error")
@pytest.mark.acceptance
def test_a_run_report_copes_with_no_episodes_and_no_updates():
    train(Constant, out="run", advantage="window", callback=lambda progress: False)
    text = text_of("run")
    assert "No episode has ended" in text
    assert "64 of 256 steps" in text
    Path("run/metrics.csv").unlink()
    assert "0 of 256 steps" in text_of("run")
    assert "no run or study" in cli("report", ".").stderr


def test_reports_open_in_chromium_with_no_errors_or_requests_and_names_stay_text():
    invent_study(
        Path("deep/s"),
        ["../../escape", NASTY],
        ["_a", NASTY, "x" * 200],
        3,
        lambda task, method, seed: seed + len(method),
    )
    train(out="deep/run")
    pages = [Path(cli_json("report", f"deep/{name}")["report"]).resolve().as_uri() for name in ("run", "s")]
    assert {path.name for path in (*Path().iterdir(), *Path("deep").iterdir())} == {"deep", "run", "s"}
    chromium = shutil.which("chromium") or shutil.which("chromium-browser") or shutil.which("google-chrome")
    assert chromium, "This test needs Chromium on the PATH: sudo apt-get install chromium"
    with sync_playwright() as playwright:
        page = playwright.chromium.launch(executable_path=chromium).new_page(viewport={"width": 375, "height": 700})
        events = []
        for kind in ("console", "pageerror", "dialog"):
            page.on(kind, lambda event: events.append(event))
        page.on("request", lambda request: request.url.startswith("data:") or events.append(request.url))
        for address in pages:
            page.goto(address)
            assert page.evaluate("document.images.length > 2 && [...document.images].every(i => i.naturalWidth)")
            assert page.evaluate("document.documentElement.scrollWidth <= innerWidth")
        assert NASTY in page.locator("h2").all_inner_texts()
    assert events == pages
