"""The commands that use a trained policy."""

from collections.abc import Iterator
from pathlib import Path
from typing import Annotated, Any

import typer

from seedrace.cli.output import Folder, Json, output
from seedrace.cli.results import Uri
from seedrace.errors import InputError

Run = Annotated[
    str | None, typer.Option(metavar="ID", help="A run such as c03-s1, or a config. Default: the leader.")
]


def eval_(
    folder: Folder,
    run: Run = None,
    sets: Annotated[int, typer.Option(min=1, help="How many fresh sets of episodes each run plays.")] = 3,
    device: Annotated[str, typer.Option(help="For torch, such as cuda:0.")] = "cpu",
    as_json: Json = False,
) -> None:
    """Evaluate on fresh seeds: the figure to quote, with an interval."""
    from seedrace.api.policies import Choice, evaluate
    from seedrace.record.store import Store

    with output(as_json) as out:
        evaluation = evaluate(Choice(Store(folder), run), sets, device)
        out.print(evaluation, _evaluation_view(evaluation))


def _evaluation_view(evaluation: dict[str, Any]) -> Iterator[Any]:
    from seedrace.report.terminal import plain, remarks
    from seedrace.results.formatting import number, params_text, plural

    yield f"{evaluation['config']} {params_text(evaluation['params'])}"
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
        str, typer.Argument(metavar="DIR", help="The sweep folder, or a file of GRPO rollouts.")
    ],
    run: Run = None,
    video: Annotated[
        Path | None, typer.Option("--to", "--out", help="An .mp4 or .gif. Default: RUN.mp4.")
    ] = None,
    episode: Annotated[int, typer.Option(min=0, help="Which episode to film.")] = 0,
    as_json: Json = False,
) -> None:
    """Film a policy, or a stored rollout, with no display."""
    from importlib.util import find_spec

    from seedrace.api import policies
    from seedrace.record.store import Store

    suffix = ".mp4" if find_spec("imageio_ffmpeg") else ".gif"
    with output(as_json) as out:
        if Path(folder).is_file():
            video = video or Path(f"{Path(folder).stem}-{episode}{suffix}")
            policies.play_rollout(Path(folder), episode, video)
        else:
            choice = policies.Choice(Store(folder), run)
            video = video or Path(choice.runs[0].id + suffix)
            policies.play(choice, episode, video)
        out.print({"video": str(video.absolute())}, [f"Wrote {video}"])


def export(
    folder: Folder,
    run: Run = None,
    to: Annotated[
        Path | None, typer.Option("--to", "--out", help="Default: export/RUN in the sweep folder.")
    ] = None,
    register: Annotated[
        str | None, typer.Option(metavar="NAME", help="Also add it to MLflow's model registry.")
    ] = None,
    uri: Uri = None,
    as_json: Json = False,
) -> None:
    """Write a deployable policy, with its params and input layout."""
    from seedrace.api import mlflow_views, policies
    from seedrace.record.store import Store

    with output(as_json) as out:
        store = Store(folder)
        choice = policies.Choice(store, run)
        to = to or (store.local or Path()) / "export" / choice.runs[0].id
        description = policies.export(choice, to) | {"folder": str(to.absolute())}
        lines = [
            f"Wrote {description['run']} to {to}: {', '.join(sorted(file.name for file in to.iterdir()))}"
        ]
        if register:
            description["model"] = mlflow_views.register(store, uri, description["run"], to, register)
            lines.append(f"Registered as {description['model']}")
        out.print(description, lines)


def leader(
    folder: Folder,
    run: Run = None,
    iterations: Annotated[int | None, typer.Option(min=1, help="Default: as in the sweep.")] = None,
    to: Annotated[Path | None, typer.Option("--to", "--out", help="Default: standard output.")] = None,
) -> None:
    """Write the leader's params as a sweep file for one long run."""
    from seedrace.api.policies import Choice
    from seedrace.record.store import Store
    from seedrace.spec.writing import to_yaml

    text = to_yaml(Choice(Store(folder), run).long_run(iterations), brief=True)
    if to is None:
        print(text, end="")
    elif to.exists():
        raise InputError(f"{to} exists. Give --to a new name.")
    else:
        to.write_text(text)
        print(f"Wrote {to}. Next: seedrace run {to}")
