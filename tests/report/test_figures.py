"""`--figures`. Drawing is slow, so few tests write files."""

import re

import matplotlib.style
import numpy as np
import pytest
from matplotlib.text import Text

import seedrace
from seedrace.comparison.ranking import rank_runs
from seedrace.comparison.sources.runs import Run, Runs
from seedrace.loggers.log import Curve
from seedrace.report.figures import style, writing
from seedrace.report.figures.curves import NoCurves, curves_figure
from seedrace.report.figures.entries import best, entries_of
from seedrace.report.figures.intervals import aggregates_figure
from seedrace.report.figures.latex import escaped, table_tex
from seedrace.results.curves import sweep_curves
from seedrace.results.model import BaselineResult
from seedrace.storage.store import Store
from tests.support.sweeping import as_json

AWKWARD = r"_a $\frac{$ & 5% TD(λ)"


def ranked(names, tasks=("walk",), mode="max", lengths=(1000, 1000, 1000)):
    """A run's curve is the line from 0 that ends, at step 1000, at its config's place plus its seed."""
    runs = []
    for place, name in enumerate(names):
        for task in tasks:
            for seed, length in enumerate(lengths):
                steps = np.linspace(0, length, 11)
                curve = Curve(steps, (10 * place + seed) * steps / 1000, env_steps=True)
                on = {"env": task} if tasks[1:] else {}
                runs.append(
                    Run(
                        f"{name}/{task}/{seed}",
                        {"algo": name},
                        seed,
                        score=10 * place + seed,
                        curve=curve,
                        task=on,
                    )
                )
    return rank_runs(Runs("runs", runs), ["algo"], "return", mode, name="runs")


def texts_of(figure):
    return [text for text in figure.findobj(Text) if text.get_visible() and text.get_text()]


def test_a_curve_is_the_mean_over_the_steps_that_every_run_has():
    ranking, curves = ranked(["a"], lengths=(1000, 500, 1000))
    (axes,) = curves_figure(ranking, entries_of(ranking), curves).axes
    steps, values = axes.lines[0].get_data()
    assert (steps[-1], axes.get_xlabel()) == (500, "Environment steps")
    assert values == pytest.approx(steps / 1000)


def test_the_curve_over_tasks_ends_at_the_iqm_of_the_scaled_scores():
    ranking, curves = ranked(["a", "b"], ["walk", "run"], mode="min")
    entries = entries_of(ranking)
    overall, walk, _ = curves_figure(ranking, entries, curves).axes
    assert [line.get_ydata()[-1] for line in overall.lines] == pytest.approx([1 / 11.5, 11 / 11.5])
    assert [entry.aggregates.iqm.value for entry in entries] == pytest.approx([1 / 11.5, 11 / 11.5])
    assert [line.get_ydata()[-1] for line in walk.lines] == pytest.approx([1, 11])


def test_curves_in_different_units_share_no_axis():
    ranking, curves = ranked(["a", "b"])
    curves["c00-s0"] = Curve(np.arange(3.0), np.arange(3.0), "epoch")
    with pytest.raises(NoCurves, match="environment steps and epoch"):
        curves_figure(ranking, entries_of(ranking), curves)


def test_long_and_awkward_names_stay_text_and_stay_inside_the_column():
    names = [f"{AWKWARD} {'W' * 40} {place}" for place in range(14)]
    ranking, _ = ranked(names, ["walk", "run"])
    with matplotlib.style.context(["default", style.SETTINGS]):
        figure = aggregates_figure(ranking, entries_of(ranking))
        figure.draw_without_rendering()
        drawn = figure.get_tightbbox()
    assert drawn.x0 >= 0 and drawn.x1 <= style.WIDTH and drawn.y0 >= 0 and drawn.y1 <= figure.get_figheight()
    assert min(text.get_fontsize() for text in texts_of(figure)) == 7
    words = " ".join(" ".join(text.get_text() for text in texts_of(figure)).split())
    assert f"c13: {AWKWARD}" in words and "12 of 14 configs are shown" in words
    assert "95% stratified bootstrap intervals, from 3 runs on each of 2 tasks; under 10 runs" in words


def test_the_baseline_is_marked_and_always_shown():
    ranking, _ = ranked(["old", "b", "c"])
    ranking.baseline = BaselineResult(id="c00", gain=20, interval=None, verdict="better")
    assert [entry.label for entry in best(entries_of(ranking), 2)] == ["c", "old (baseline)"]


def test_latex_gets_no_command_from_a_user():
    assert escaped(r"[\input{x}] 5% & $a^2$ #1 ~<λΔ>") == (
        r"{[}\textbackslash{}input\{x\}{]} 5\% \& \$a\textasciicircum{}2\$ \#1 "
        r"\textasciitilde{}\textless{}$\lambda$$\Delta$\textgreater{}"
    )


def test_the_table_has_the_numbers_and_bolds_only_a_winner():
    ranking, _ = ranked(["a&b", "c"])
    rows = [line for line in table_tex(ranking, entries_of(ranking)).splitlines() if "begin{tabular}" in line]
    assert re.findall(r"\d+\.\d", rows[0]) == ["11.0", "10.0", "12.0"] * 2
    assert r"\textbf{c}" in rows[0] and r"a\&b &" in rows[1]
    ranking.verdict = "undecided"
    assert "textbf" not in table_tex(ranking, entries_of(ranking))


def test_only_its_own_files_are_replaced_or_removed(tmp_path):
    writing.replace_own_files(tmp_path, {"table.tex": b"1", "curves.pdf": b"1"})
    (tmp_path / "improvement.svg").write_bytes(b"mine")
    writing.replace_own_files(tmp_path, {"table.tex": b"2"})
    assert {file.name: file.read_bytes() for file in tmp_path.glob("[!.]*")} == {
        "table.tex": b"2",
        "improvement.svg": b"mine",
    }
    (tmp_path / "table.tex").write_bytes(b"2, edited")
    with pytest.raises(seedrace.InputError, match=r"improvement\.svg and table\.tex"):
        writing.replace_own_files(tmp_path, dict.fromkeys(writing.FILES, b"3"))
    assert (tmp_path / "table.tex").read_bytes() == b"2, edited" and not (tmp_path / "curves.pdf").exists()


def counts_steps(params, run):
    for iteration in range(1, 4):
        run.report({"score": iteration, "train/env_steps": 100 * iteration**2})


def test_a_trainers_own_count_of_steps_is_the_axis(local, tmp_path):
    sweep = {"iterations": 3, "seeds": [0], "metric": "score", "mode": "max", "tracking": False}
    result = seedrace.run(sweep | {"trainer": counts_steps}, out=tmp_path / "out")
    curve = sweep_curves(Store(result.out), "score")["c00-s0"]
    assert (list(curve.steps), list(curve.values), curve.env_steps) == ([100, 400, 900], [1, 2, 3], True)


@pytest.mark.parametrize(("option", "env_steps"), [("--total-timesteps", True), ("--max-iterations", False)])
def test_a_commands_steps_are_the_axis(local, tmp_path, option, env_steps):
    script = tmp_path / "train.sh"
    script.write_text("""for s in 200 400 600; do echo '{"step": '$s', "score": '$s'}'; done""")
    command = f"sh {script} {{seed}} {option} {{steps}}"
    sweep = {"steps": 600, "iterations": 3, "seeds": [0], "metric": "score", "mode": "max", "tracking": False}
    result = seedrace.run(sweep | {"command": command}, out=tmp_path / "out")
    curve = sweep_curves(Store(result.out), "score")["c00-s0"]
    assert list(curve.steps) == list(curve.values) == [200, 400, 600]
    assert curve.env_steps == env_steps


def test_report_writes_every_figure_with_its_fonts(local, tmp_path):
    sweep = {"trainer": "toys:Toy", "iterations": 4, "seeds": [0, 1], "asha": False, "tracking": False}
    sweep |= {"search": {"quality": {"grid": [1, 2]}}, "across": {"noise": [0.1, 0.3]}}
    seedrace.run(sweep, out=tmp_path / "out")
    printed = as_json("report", tmp_path / "out", "--figures", tmp_path / "paper")
    assert printed["figures"] == [str(tmp_path / "paper" / name) for name in writing.FILES]
    assert printed["configs"][0]["aggregates"]["mean"]["value"] == pytest.approx(
        printed["configs"][0]["score"]
    )
    for name in writing.FIGURES:
        pdf = (tmp_path / f"paper/{name}.pdf").read_bytes()
        assert b"/FontFile2" in pdf and b"/Type3" not in pdf and b"/MediaBox [ 0 0 234 " in pdf
        assert "<text" not in (tmp_path / f"paper/{name}.svg").read_text()
