"""The commands that show and compare results."""

from enum import StrEnum
from pathlib import Path
from typing import Annotated, Literal

import typer

from seedrace.cli.output import Folder, Json, output

Uri = Annotated[
    str | None,
    typer.Option(help="An MLflow tracking URI. Default: MLFLOW_TRACKING_URI, else the sweep's own."),
]
Across = Annotated[
    str | None,
    typer.Option(metavar="KEY", help="The param that names the task. Tasks are scaled, and never rivals."),
]
Reference = Annotated[
    Path | None,
    typer.Option(
        metavar="FILE", help="A table of task,low,high to scale by, such as random and human scores."
    ),
]
Figures = Annotated[
    Path | None,
    typer.Option(metavar="FOLDER", help="Write figures for a paper there, as PDF and SVG, and table.tex."),
]


class Mode(StrEnum):
    max = "max"
    min = "min"


def _mode(mode: Mode | None) -> Literal["max", "min"] | None:
    return None if mode is None else "max" if mode is Mode.max else "min"


def report(
    folder: Folder,
    csv: Annotated[
        bool, typer.Option("--csv", help="Print a row for each run, as CSV, and write it to runs.csv.")
    ] = False,
    metric: Annotated[
        str | None, typer.Option(metavar="NAME", help="Rank on another recorded metric.")
    ] = None,
    mode: Annotated[
        Mode | None,
        typer.Option(help="max or min: which is better. Default: the sweep's, for its metric."),
    ] = None,
    across: Across = None,
    reference: Reference = None,
    figures: Figures = None,
    as_json: Json = False,
) -> None:
    """Print the ranking and the verdict, and write report.html."""
    from seedrace.report.sweep_figures import add_aggregates_and_figures
    from seedrace.report.terminal import ranking_view, result_view
    from seedrace.storage.store import Store
    from seedrace.sweeps.reports import write_report

    with output(as_json) as out:
        result, table = write_report(Store(folder), csv=csv, metric=metric, mode=_mode(mode))
        if across or reference:  # The race had other tasks or another scale, so its runs are ranked afresh.
            from seedrace.comparison import comparing

            ranking = comparing.compare(
                folder,
                metric=result.metric,
                mode=result.mode,
                across=across,
                reference=reference,
                figures=figures,
            )
            view = ranking_view(ranking)
        else:
            add_aggregates_and_figures(result, Store(folder), figures)
            ranking, view = result, result_view(result)
        if table and not as_json:
            out.stream.write(table)
        else:
            out.print(ranking, view)


def compare(
    sources: Annotated[
        list[str] | None,
        typer.Argument(
            metavar="[SOURCE]...",
            help="Sweep folders, tables of runs or curves, folders of logs, or Optuna's database.",
        ),
    ] = None,
    by: Annotated[
        list[str] | None,
        typer.Option(metavar="NAME", help="A param that tells configs apart. Default: all that differ."),
    ] = None,
    metric: Annotated[
        str | None, typer.Option(metavar="NAME", help="What to rank by. Default: the sweeps' own.")
    ] = None,
    mode: Annotated[
        Mode | None, typer.Option(help="max or min: which is better. Default: what the source says.")
    ] = None,
    experiment: Annotated[
        str | None, typer.Option(metavar="NAME", help="Read this MLflow experiment, or Optuna study.")
    ] = None,
    uri: Annotated[
        str | None, typer.Option(help="Where that MLflow is. Default: MLFLOW_TRACKING_URI.")
    ] = None,
    step: Annotated[
        str | None,
        typer.Option(metavar="COL", help="A table's step column, or none to average all its rows."),
    ] = None,
    sep: Annotated[
        str | None, typer.Option(metavar="CHAR", help="A table's delimiter, or tab. Default: detected.")
    ] = None,
    baseline: Annotated[
        list[str] | None,
        typer.Option(
            metavar="KEY=VALUE", help="The config in use today. The verdict gives the gain over it."
        ),
    ] = None,
    decimal: Annotated[
        str | None, typer.Option(metavar="CHAR", help="A table's decimal mark. Default: detected.")
    ] = None,
    across: Across = None,
    reference: Reference = None,
    figures: Figures = None,
    as_json: Json = False,
) -> None:
    """Give the same verdict for several sweeps together, or for runs that were made elsewhere."""
    from seedrace.comparison import comparing
    from seedrace.report.terminal import ranking_view

    with output(as_json) as out:
        ranking = comparing.compare(
            *sources or (),
            by=by or (),
            metric=metric,
            mode=_mode(mode),
            step=step,
            experiment=experiment,
            uri=uri,
            sep=sep,
            decimal=decimal,
            baseline=baseline or (),
            across=across,
            reference=reference,
            figures=figures,
        )
        out.print(ranking, ranking_view(ranking))


def sync(folder: Folder, uri: Uri = None, as_json: Json = False) -> None:
    """Send MLflow whatever it lacks of a sweep."""
    from seedrace.storage.store import Store
    from seedrace.sweeps import mlflow_views

    with output(as_json) as out:
        store = Store(folder)
        link = mlflow_views.sync(store, mlflow_views.known_target(store, uri))
        out.print(link, [f"MLflow at {link.uri} has the whole sweep."])


def ui(
    folder: Folder,
    port: Annotated[
        int | None, typer.Option(min=1, max=65535, help="Where to serve it. Default: 5000, or any free port.")
    ] = None,
    uri: Uri = None,
    as_json: Json = False,
) -> None:
    """Link to the sweep's curves and finalists in MLflow, serving it if it has no server."""
    from seedrace.storage.store import Store
    from seedrace.sweeps import mlflow_views

    with output(as_json) as out:
        store = Store(folder)
        target = mlflow_views.known_target(store, uri)
        link = mlflow_views.current_link(store, target)

        def show(site: str) -> None:
            shown = link.model_copy()
            lines = []
            if link.url:
                shown.url = link.url.replace(target.site, site, 1)
                lines.append(f"Curves by config:  {shown.url}")
            if link.compare_url:
                shown.compare_url = link.compare_url.replace(target.site, site, 1)
                lines.append(f"Finalists:         {shown.compare_url}")
            if not target.is_server:
                lines.append("Serving MLflow until Ctrl-C. Only these links open it.")
            out.print(shown, lines)

        if target.is_server:
            show(target.site)
        else:
            from seedrace.tracking.server import serve

            serve(target, port, show)
