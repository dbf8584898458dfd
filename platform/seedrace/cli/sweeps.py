"""The commands that write, check and run a sweep."""

from collections.abc import Iterator
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from seedrace.cli.output import Folder, Json, Output, output
from seedrace.cli.steering import print_answer
from seedrace.errors import SeedraceError

if TYPE_CHECKING:
    from seedrace.sweeps.planning import Planned
    from seedrace.sweeps.session import Ending

File = Annotated[Path, typer.Argument(metavar="FILE", help="The sweep file.")]
Overrides = Annotated[
    list[str] | None,
    typer.Option("--set", metavar="KEY=VALUE", help="Change one key, as in --set params.learning_rate=3e-4."),
]
Address = Annotated[
    str | None,
    typer.Option(
        help="A Ray head to join, or slurm for the nodes of this Slurm job. "
        "Default: RAY_ADDRESS, else a private Ray on this machine."
    ),
]
SameCode = Annotated[
    bool, typer.Option("--same-code", help="Your edits to the code since the sweep trained change no result.")
]


def init(
    example: Annotated[
        str | None, typer.Argument(help="The example's name. With --from, the new file's.")
    ] = None,
    source: Annotated[
        Path | None, typer.Option("--from", metavar="FILE", help="A W&B sweep to convert.")
    ] = None,
    as_json: Json = False,
) -> None:
    """List the example sweep files, write one here, or convert a W&B sweep."""
    from seedrace.sweeps.examples import description, examples, write_example

    with output(as_json) as out:
        if source:
            from seedrace.sweeps.converting import convert_sweep

            file, to_check = convert_sweep(source, example, Path())
            lines = [f"Wrote {file}. To check:", *(f"  {item}" for item in to_check)]
            out.print({"file": str(file), "to_check": to_check}, [*lines, f"Next: seedrace check {file}"])
        elif example:
            file = write_example(example, Path())
            step = (
                f"edit it, then sbatch {file} SWEEP_FILE"
                if file.suffix == ".sbatch"
                else f"seedrace run {file}"
            )
            out.print({"file": str(file)}, [f"Wrote {file}. Next: {step}"])
        else:
            listed = {name: description(file) for name, file in examples().items()}
            lines = [f"{name:<{max(map(len, listed))}}  {text}" for name, text in listed.items()]
            out.print({"examples": listed}, [*lines, "", "Write one with: seedrace init NAME"])


def check(file: File, overrides: Overrides = None, as_json: Json = False) -> None:
    """Validate a sweep file with no cluster, and print it resolved, with its size and warnings."""
    from seedrace.config.loading import load_sweep
    from seedrace.sweeps.planning import plan_sweep

    with output(as_json) as out:
        planned = plan_sweep(load_sweep(file, overrides or ()), starting=False).learnt()
        out.print(planned.as_json(), _plan_view(planned))


def _plan_view(planned: "Planned") -> Iterator[Any]:
    from seedrace.config.writing import to_yaml
    from seedrace.report.terminal import remarks
    from seedrace.results.formatting import params_text, size, value_text

    yield to_yaml(planned.sweep)
    for key, value in planned.estimate.items():
        text = f"{value:,}" if type(value) is int else value_text(value)
        label = key.removesuffix("_bytes").replace("_", " ")
        yield f"{label}: {size(value) if key.endswith('_bytes') else text}"
    for config in planned.first_configs:
        reason = ", which the sources rank last, to test them" if config["tests_sources"] else ""
        yield f"tried first: {config['id']} ({params_text(config['params']) or 'the defaults'}){reason}"
    yield from remarks(planned.warnings, planned.notes)


def run(
    file: File,
    folder: Annotated[
        str | None,
        typer.Option("--out", metavar="DIR", help="A path, or s3://bucket/folder. Default: sweeps/NAME."),
    ] = None,
    overrides: Overrides = None,
    reuse: Annotated[
        str | None,
        typer.Option("--from", metavar="DIR", help="An earlier sweep, whose runs this new one reuses."),
    ] = None,
    address: Address = None,
    retry_failed: Annotated[
        bool,
        typer.Option("--retry-failed", help="Give the configs that went out another try, and judge again."),
    ] = False,
    same_code: SameCode = False,
    stop_is_success: Annotated[
        bool,
        typer.Option(
            "--stop-is-success",
            help="Exit 0 after `seedrace stop`, so that a job scheduler does not retry. A signal gives 130.",
        ),
    ] = False,
    as_json: Json = False,
) -> None:
    """Start a sweep, or resume it if its folder holds it already."""
    from seedrace.sweeps.running import run_session
    from seedrace.sweeps.session import Launch

    with output(as_json) as out:
        launch = Launch(address, out.for_people)
        ending = run_session(
            file, folder, overrides or (), launch, retry_failed=retry_failed, reuse=reuse, same_code=same_code
        )
        _conclude(ending, out, stop_is_success=stop_is_success)


def extend(
    folder: Folder,
    seeds: Annotated[
        int | None, typer.Option(help="How many seeds each should end with. With --tolerance, at most.")
    ] = None,
    tolerance: Annotated[
        str | None,
        typer.Option(
            metavar="GAP", help="Add fresh seeds until no finalist can be better by this: 0.02 or 10%."
        ),
    ] = None,
    budget: Annotated[
        str | None, typer.Option(metavar="TOTAL", help="Raise the budget to this, also while the sweep runs.")
    ] = None,
    address: Address = None,
    same_code: SameCode = False,
    as_json: Json = False,
) -> None:
    """Give the leader and its unbeaten rivals more seeds, or raise the budget, and judge again."""
    from seedrace.sweeps.running import extend_session
    from seedrace.sweeps.session import Ending, Launch

    with output(as_json) as out:
        launch = Launch(address, out.for_people)
        outcome = extend_session(folder, seeds, launch, tolerance, budget=budget, same_code=same_code)
        if isinstance(outcome, Ending):
            _conclude(outcome, out)
        else:
            print_answer(outcome, out)


def _conclude(ending: "Ending", out: Output, *, stop_is_success: bool = False) -> None:
    from seedrace.report.terminal import remarks, result_view

    result = ending.result
    if ending.shown:
        out.print(
            result, remarks([text for text in result.warnings if text not in ending.shown.warnings], [])
        )
    else:
        out.print(result, result_view(result) if result.compute.seconds or result.compute.iterations else ())
    if ending.error:
        raise ending.error
    if ending.out_of_time:
        _requeue(ending, out)
    if ending.result.state != "finished" and not (stop_is_success and ending.stop_requested):
        raise typer.Exit(130)


def _requeue(ending: "Ending", out: Output) -> None:
    from seedrace.cluster import slurm

    if not ending.has_advanced:
        raise SeedraceError(
            "The job was not requeued: no run ended or saved a checkpoint within its time limit, so the next "
            "would get no further. Raise --time, or have the runs save checkpoints, and submit it again."
        )
    print("The time limit is near, so the job goes back into the queue.", file=out.for_people, flush=True)
    slurm.requeue()
