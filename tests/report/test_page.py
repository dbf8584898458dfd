import html
import math
import re
import shutil

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from seedrace.race.events import Failure
from seedrace.report.html import render_html
from seedrace.results.model import MlflowLink
from tests.support.raced import learning, race

GRID = {"lr": {"grid": [1e-4, 1e-3, 1e-1]}}
MARKUP = (
    "\"'></title></pre></svg><img src=x onerror=document.title=1><script>document.title=1</script>{{7*7}}"
)
CHROMIUM_FLAGS = [
    "--disable-background-networking",
    "--disable-component-update",
    "--disable-sync",
    "--no-first-run",
    "--disable-quic",
]


def words(page):
    body = re.sub(r"(?s)<(style|script)>.*?</\1>|<[^>]*>", " ", page)
    return " ".join(html.unescape(body).split())


def commands(page):
    return [html.unescape(command) for command in re.findall(r"<code>seedrace (.*?)</code><button", page)]


def one_seed_diverges(params, seed, share):
    return math.nan if seed == 1 and share > 0.7 else share


def test_a_winner_is_named_with_what_to_do_next():
    page = render_html(*race(search=GRID, out="/my sweeps/a"))
    assert "Use c01. It wins. lr 0.001 Winner: c01, with return of" in words(page)
    steps = ("eval {}", "leader {}", "leader {} --refine", "export {}", "play {}", "ui {}")
    assert commands(page) == [step.format("'/my sweeps/a'") for step in steps]
    assert "lr matters (p < 0.001): 0.001 did best." in words(page) and page.count('<rect class="best"') == 1
    # 13 runs of 10 iterations, where a grid has 15.
    assert "compute saved 13%" in words(page)


def test_an_undecided_race_still_says_what_to_use_and_offers_more_seeds():
    page = render_html(*race(lambda params, seed, _: seed + params["lr"], search=GRID, seeds=5))
    assert "Use c02. c01 and c00 may be as good." in words(page)
    assert commands(page)[:2] == ["extend /sweeps/demo --tolerance 1.7", "extend /sweeps/demo --seeds 10"]


def test_runs_with_no_checkpoint_are_not_offered_for_eval_or_play():
    page = render_html(*race(search=GRID, can_pause=False))
    assert {command.split()[0] for command in commands(page)} == {"leader", "export", "ui"}


def test_across_shows_each_task():
    page = render_html(*race(search=GRID, across={"env": ["<big>", "small"]}))
    assert page.count('<section class="curves"') == 2 and "<h2>&lt;big&gt; <small>" in page
    assert "by return, scaled over 2 tasks" in words(page)


@pytest.mark.parametrize(
    ("keys", "headline", "first_command"),
    [
        ({"state": "running", "until": 0}, "No run has finished yet.", "status"),
        ({"state": "running", "until": 3}, "No run has finished yet.", "status"),
        ({"state": "stopped", "until": 31}, "c01 is ahead so far.", "run"),
        ({"state": "failed", "curve": lambda *_: math.nan}, "The sweep failed.", "run"),
        ({"curve": one_seed_diverges}, "No config came through.", "run"),
        ({"search": {}}, "c00 is trained.", "eval"),
        (
            {"search": {"lr": {"uniform": [1, 2]}}, "sampler": "tpe", "state": "running", "until": 0},
            "No run",
            "status",
        ),
    ],
)
def test_each_state_has_its_headline(keys, headline, first_command):
    page = render_html(*race(**{"search": GRID} | keys))
    assert headline in words(page)
    assert commands(page)[0].split()[0] == first_command
    assert "Use c" not in page
    assert "compute saved" not in page


def test_every_seed_is_a_dot_and_cut_configs_are_dropped():
    result, record = race(search={"lr": {"loguniform": [1e-5, 1e-1]}}, samples=16)
    page = render_html(result, record)
    ranking = page[page.index('id="ranking"') : page.index('id="curves"')]
    runs = [run.id for config in result.configs for run in config.runs]
    assert sorted(re.findall(r"<title>(\S+):", ranking)) == sorted(runs)
    assert "Dropped at iteration 5" in page
    assert "worse" not in page


def test_failures_are_grouped_with_their_hint():
    text = words(render_html(*race(one_seed_diverges, search=GRID, asha=False)))
    assert re.search(r"Failures c0\d-s1, c0\d-s1 and c0\d-s1 diverged: the metric is NaN Lower the", text)
    assert "Warning All configs are out" in text


def test_secrets_and_script_links_stay_out():
    failure = Failure("exception", "cannot reach https://ana:hunter2@db/x?token=hunter2", "Ask.")
    result, record = race(
        one_seed_diverges, failure=failure, tracking={"uri": "postgresql://ana:hunter2@db/x"}
    )
    result.mlflow = MlflowLink(uri="http://mlflow", url="javascript:alert(1)")
    page = render_html(result, record)
    assert "token=***</pre>" in page
    assert "hunter2" not in page
    assert "javascript:" not in page


@settings(max_examples=25)
@given(st.lists(st.floats(), min_size=1, max_size=7), st.sampled_from(["max", "min"]), st.integers(1, 4))
def test_any_values_give_finite_coordinates(values, mode, iterations):
    def curve(params, seed, share):
        return values[(params["n"] * 3 + seed + round(share * iterations)) % len(values)]

    page = render_html(*race(curve, search={"n": {"grid": [0, 1, 2]}}, mode=mode, iterations=iterations))
    coordinates = re.findall(r' (?:c?[xy][12]?|d|width)="([^"]*)"', page)
    assert coordinates
    assert not [each for each in coordinates if "nan" in each or "inf" in each]


@pytest.fixture(scope="module")
def browser():
    if not (chromium := shutil.which("chromium")):
        pytest.skip("chromium is not on PATH")
    with pytest.importorskip("playwright.sync_api").sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=chromium, args=CHROMIUM_FLAGS)


@pytest.mark.slow
def test_in_a_browser_nothing_is_fetched_and_markup_stays_text(browser, tmp_path):
    def curve(params, seed, share):
        return math.nan if params[MARKUP] == "bad" and share > 0.3 else learning(params, seed, share)

    result, record = race(
        curve,
        name=MARKUP,
        metric=MARKUP,
        trainer=MARKUP,
        out=f"/{MARKUP}",
        search={MARKUP: {"grid": [MARKUP, [MARKUP], "bad"]}},
        marks={2: MARKUP},
        failure=Failure("exception", MARKUP, MARKUP),
    )
    result.warnings.append(MARKUP)
    record.run(0, 0).spans[0].device = record.header.commit = MARKUP
    file = tmp_path / "report.html"
    file.write_text(render_html(result, record), encoding="utf-8")

    page, requests, complaints = browser.new_page(offline=True), [], []
    page.on("request", lambda request: requests.append(request.url))
    page.on("console", lambda message: complaints.append(message.text))
    page.on("pageerror", complaints.append)
    page.goto(file.as_uri())
    assert (requests, complaints) == ([file.as_uri()], [])
    assert page.title() == f"{MARKUP} · seedrace"
    assert (page.locator("script").count(), page.locator("img").count()) == (1, 0)
    assert page.locator(".failure p").inner_text() == MARKUP


@pytest.mark.slow
@pytest.mark.parametrize("width", [360, 1280])
def test_in_a_browser_a_big_sweep_fits_and_unfolds(browser, tmp_path, width):
    result, record = race(search={"lr": {"loguniform": [1e-5, 1e-1]}}, samples=300, workers=16)
    file = tmp_path / "report.html"
    file.write_text(render_html(result, record), encoding="utf-8")
    page = browser.new_page(offline=True, viewport={"width": width, "height": 800})
    page.goto(file.as_uri())
    assert page.locator("html").evaluate("element => element.scrollWidth") == width

    rows = page.locator("tr[data-config]:visible")
    assert rows.count() == 12
    rows.nth(1).locator("th").hover()
    assert page.locator(".lines .followed").get_attribute("data-config") == result.configs[1].id
    page.get_by_text("Show all 300 configs").click()
    assert rows.count() == 300
