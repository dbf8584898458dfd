"""The commands that use a trained policy."""

from collections.abc import Iterator
from contextlib import contextmanager, nullcontext
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from seedrace.cli.output import Folder, Json, output
from seedrace.cli.results import Uri
from seedrace.cli.sweeps import SameCode
from seedrace.errors import InputError

if TYPE_CHECKING:
    from seedrace.policies.choice import Choice

Run = Annotated[
    str | None, typer.Option(metavar="ID", help="A run such as c03-s1, or a config. Default: the leader.")
]
Device = Annotated[str, typer.Option(help="For torch, such as cuda:0.")]
ParamOverrides = Annotated[
    list[str] | None,
    typer.Option(
        "--set", metavar="params.KEY=VALUE", help="Change a param, as in --set params.env.simulator=warp."
    ),
]


@contextmanager
def _chosen(folder: str, run: str | None, overrides: list[str] | None, same_code: bool) -> Iterator["Choice"]:
    """A built-in trainer's libraries are kept out of the terminal. The user's own trainer may print."""
    from seedrace.cli.progress import notices_shown, printing_hidden
    from seedrace.policies.actions import refuse_edited_code
    from seedrace.policies.choice import Choice
    from seedrace.storage.store import Store
    from seedrace.trainers.registry import BUILT_IN

    choice = Choice(Store(folder), run, overrides or ())
    if not same_code:
        refuse_edited_code(choice)
    built_in = choice.record.sweep.trainer in BUILT_IN
    with (
        notices_shown(animated=built_in) as choice.listener,
        printing_hidden() if built_in else nullcontext(),
    ):
        yield choice


def eval_(
    folder: Folder,
    run: Run = None,
    sets: Annotated[int, typer.Option(min=1, help="How many fresh sets of episodes each run plays.")] = 3,
    device: Device = "cpu",
    overrides: ParamOverrides = None,
    same_code: SameCode = False,
    as_json: Json = False,
) -> None:
    """Evaluate on fresh seeds: the figure to quote, with an interval."""
    from seedrace.policies.actions import evaluate

    with output(as_json) as out:
        with _chosen(folder, run, overrides, same_code) as choice:
            evaluation = evaluate(choice, sets, device)
        out.print(evaluation, _evaluation_view(evaluation))


def _evaluation_view(evaluation: dict[str, Any]) -> Iterator[Any]:
    from seedrace.report.terminal import plain, remarks
    from seedrace.results.formatting import number, params_text, plural

    yield f"{evaluation['config']} {params_text(evaluation['params'])}"
    yield from (f"with {setting}" for setting in evaluation["overrides"])
    for name, figure in evaluation["metrics"].items():
        bounds = " to ".join(map(number, figure["interval"] or ()))
        line = f"  {name}: {number(figure['mean'])}{f' ({bounds})' if bounds else ''}"
        yield plain(line, "bold" if name == evaluation["metric"] else "")
    yield (
        f"The mean of {plural(len(evaluation['runs']), 'run')}, each on "
        f"{plural(len(evaluation['evaluation_seeds']), 'fresh set')} of episodes; "
        f"95% intervals over {evaluation['interval_over']}."
    )
    yield from remarks(evaluation["warnings"], ())


def play(
    folder: Annotated[
        str, typer.Argument(metavar="DIR", help="The sweep folder, or a file of stored rollouts.")
    ],
    run: Run = None,
    video: Annotated[Path | None, typer.Option("--to", help="An .mp4 or .gif. Default: RUN.mp4.")] = None,
    episode: Annotated[int, typer.Option(min=0, help="Which episode to film.")] = 0,
    device: Device = "cpu",
    overrides: ParamOverrides = None,
    same_code: SameCode = False,
    as_json: Json = False,
) -> None:
    """Film a policy, or a stored rollout, with no display."""
    from importlib.util import find_spec

    from seedrace.policies import actions

    suffix = ".mp4" if find_spec("imageio_ffmpeg") else ".gif"
    with output(as_json) as out:
        if Path(folder).is_file():
            if overrides:
                raise InputError("A stored rollout is filmed as it happened. Remove --set.")
            video = video or Path(f"{Path(folder).stem}-{episode}{suffix}")
            actions.play_rollout(Path(folder), episode, video)
        else:
            with _chosen(folder, run, overrides, same_code) as choice:
                video = video or Path(choice.runs[0].id + suffix)
                actions.play(choice, episode, video, device)
        out.print({"video": str(video.absolute())}, [f"Wrote {video}"])


def export(
    folder: Folder,
    run: Run = None,
    to: Annotated[
        Path | None,
        typer.Option("--to", help="The folder to write. Default: export/RUN in the sweep folder."),
    ] = None,
    replace: Annotated[bool, typer.Option("--replace", help="Delete what the folder holds.")] = False,
    register: Annotated[
        str | None, typer.Option(metavar="NAME", help="Also add it to MLflow's model registry.")
    ] = None,
    uri: Uri = None,
    device: Device = "cpu",
    overrides: ParamOverrides = None,
    same_code: SameCode = False,
    as_json: Json = False,
) -> None:
    """Write a deployable policy, with its params and input layout."""
    from seedrace.policies import actions
    from seedrace.report.terminal import remarks
    from seedrace.sweeps import mlflow_views

    with output(as_json) as out:
        with _chosen(folder, run, overrides, same_code) as choice:
            to = to or (choice.store.local or Path()) / "export" / choice.runs[0].id
            description = actions.export(choice, to, device, replace=replace) | {"folder": str(to.absolute())}
        lines = [
            f"Wrote {description['run']} to {to}: {', '.join(sorted(file.name for file in to.iterdir()))}"
        ]
        if register:
            description["model"] = mlflow_views.register(choice.store, uri, description["run"], to, register)
            lines.append(f"Registered as {description['model']}")
        if choice.result.tasks and choice.config.id == (run or choice.config.id):
            lines.append("Each task has a policy of its own. Name another's run with --run.")
        out.print(description, [*lines, *remarks(description["warnings"], ())])


def leader(
    folder: Folder,
    run: Run = None,
    iterations: Annotated[
        int | None, typer.Option(min=1, help="The length of the run. Default: as in the sweep.")
    ] = None,
    to: Annotated[
        Path | None, typer.Option("--to", help="The file to write. Default: standard output.")
    ] = None,
    refine: Annotated[
        bool, typer.Option("--refine", help="Write the next search instead, around what did best.")
    ] = False,
) -> None:
    """Write the leader's params as a sweep file for one long run."""
    from seedrace.config.writing import to_yaml
    from seedrace.policies.actions import Choice, next_search
    from seedrace.storage.store import Store

    if refine and (run or iterations):
        raise InputError("--refine takes the whole sweep as it was. Remove --run and --iterations.")
    choice = Choice(Store(folder), run)
    text = next_search(choice) if refine else to_yaml(choice.long_run(iterations), brief=True)
    if to is None:
        print(text, end="")
    elif to.exists():
        raise InputError(f"{to} exists. Give --to a new name.")
    else:
        to.write_text(text, encoding="utf-8")
        print(f"Wrote {to}. Next: seedrace run {to}")
