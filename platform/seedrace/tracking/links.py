"""Links into MLflow's pages."""

import json
from collections.abc import Sequence
from urllib.parse import quote

GROUP_PARAM = "seedrace.config"
"""Only seed runs have it, or their parents would join the groups."""


def shared_view(sweep_id: str, metric: str) -> tuple[str, str]:
    """The experiment tag that groups a sweep's runs by config. MLflow ignores a grouping in the URL."""
    chart = {
        "uuid": "seedrace-chart",
        "metricSectionId": "seedrace-section",
        "isGenerated": False,
        "deleted": False,
    }
    line = {"type": "LINE", "metricKey": metric, "selectedMetricKeys": [metric], "xAxisKey": "step"}
    scales = {
        "lineSmoothness": 0,
        "scaleType": "linear",
        "xAxisScaleType": "linear",
        "runsCountToCompare": 100,
    }
    state = {
        "searchFilter": f"tags.`seedrace.sweep` = '{sweep_id}' and tags.`seedrace.level` = 'run'",
        "groupBy": {
            "aggregateFunction": "average",
            "groupByKeys": [{"mode": "param", "groupByData": GROUP_PARAM}],
        },
        "runsHiddenMode": "SHOW_ALL",
        "compareRunCharts": [chart | line | scales],
        "compareRunSections": [
            {
                "uuid": "seedrace-section",
                "name": "Ranked on",
                "display": True,
                "isReordered": True,
                "columns": 1,
            }
        ],
    }
    return f"mlflow.sharedViewState.{sweep_id}", json.dumps(state)


def curves_url(site: str, experiment_id: str, sweep_id: str) -> str:
    query = f"viewStateShareKey={sweep_id}&compareRunsMode=CHART&workflowType=machine_learning"
    return f"{site}/#/experiments/{experiment_id}/runs?{query}"


def compare_url(site: str, experiment_id: str, run_ids: Sequence[str]) -> str:
    runs, experiments = (quote(json.dumps(ids, separators=(",", ":"))) for ids in (run_ids, [experiment_id]))
    return f"{site}/#/compare-runs?runs={runs}&experiments={experiments}&workflowType=machine_learning"
