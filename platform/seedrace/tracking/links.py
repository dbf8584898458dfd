"""Links into MLflow's pages."""

import json
from collections.abc import Sequence
from urllib.parse import quote

GROUP_PARAM = "seedrace.config"
"""Only seed runs have it, or their parents would join the groups."""
RANK_TAG = "seedrace.rank"
RANKED = 20
"""How many configs' runs have a rank. MLflow lists the others after them."""
_TAG_CHARACTERS = 5000
"""The most that every MLflow takes in an experiment's tag."""


def shared_view(sweep_id: str, metric: str, groups: Sequence[str]) -> tuple[str, str]:
    """The experiment tag that shows one chart, by config. MLflow ignores a grouping in the URL.

    `groups` are best first. Each is folded by name, for as many as the tag has room.
    """
    section = {"uuid": "seedrace-section", "name": "Ranked on", "display": True, "isReordered": True}
    chart = {
        "uuid": "seedrace-chart",
        "metricSectionId": section["uuid"],
        "isGenerated": True,  # Or MLflow would generate a second chart of this metric.
        "deleted": False,
        "type": "LINE",
        "metricKey": metric,
        "selectedMetricKeys": [metric],
        "xAxisKey": "step",
        "lineSmoothness": 0,
        "scaleType": "linear",
        "xAxisScaleType": "linear",
        "runsCountToCompare": 100,
    }
    folded: dict[str, bool] = {}
    state = {
        "searchFilter": f"tags.`seedrace.sweep` = '{sweep_id}' and tags.`seedrace.level` = 'run'",
        "orderByKey": f"tags.`{RANK_TAG}`",
        "orderByAsc": True,
        "groupBy": {
            "aggregateFunction": "average",
            "groupByKeys": [{"mode": "param", "groupByData": GROUP_PARAM}],
        },
        "groupsExpanded": folded,
        "runsHiddenMode": "FIRST_10_RUNS",
        "compareRunCharts": [chart],
        "compareRunSections": [section | {"columns": 1, "cardHeight": 420}],
        "isAccordionReordered": True,  # Or MLflow would replace the section with its own, of three columns.
        "chartsSearchFilter": f"^{metric.replace('.', '[.]')}$",
    }
    for group in groups:
        folded[f"param.{GROUP_PARAM}.{group}"] = False
        if len(json.dumps(state)) > _TAG_CHARACTERS:
            folded.popitem()
            break
    return f"mlflow.sharedViewState.{sweep_id}", json.dumps(state)


def curves_url(site: str, experiment_id: str, sweep_id: str) -> str:
    query = f"viewStateShareKey={sweep_id}&compareRunsMode=CHART&workflowType=machine_learning"
    return f"{site}/#/experiments/{experiment_id}/runs?{query}"


def compare_url(site: str, experiment_id: str, run_ids: Sequence[str]) -> str:
    runs, experiments = (quote(json.dumps(ids, separators=(",", ":"))) for ids in (run_ids, [experiment_id]))
    return f"{site}/#/compare-runs?runs={runs}&experiments={experiments}&workflowType=machine_learning"
