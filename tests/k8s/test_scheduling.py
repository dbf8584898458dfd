"""What a sweep may ask of the shipped cluster before any worker is up, as Ray's autoscaler reads it."""

import re

import pytest
import yaml

from seedrace.cluster.autoscaler import groups_of
from seedrace.cluster.resources import capacity
from seedrace.config.loading import load_sweep
from seedrace.config.sweep import Resources
from tests.support.k8s.manifests import K8S, PROJECT, find

EXAMPLES = [*sorted(PROJECT.glob("tune_configs/*.yaml")), K8S / "sweep/sweep.yaml"]


def runs_at_once(cluster, resources, *, uses_gpu=True):
    from ray.autoscaler._private.kuberay.autoscaling_config import _derive_autoscaling_config_from_ray_cr

    groups = groups_of(_derive_autoscaling_config_from_ray_cr(cluster))
    return sum(capacity(resources, uses_gpu, groups).values())


@pytest.mark.parametrize("file", EXAMPLES, ids=lambda file: file.name)
def test_the_gpu_cluster_can_schedule_every_example(file):
    resources = load_sweep(file).sweep.resources
    for uses_gpu in (True, False):
        assert runs_at_once(find("cluster", "RayCluster"), resources, uses_gpu=uses_gpu) > 0


@pytest.mark.parametrize(
    ("asked", "shipped", "with_the_manuals_group"),
    [
        ({"cpu": 9}, 0, 0),
        ({"accelerator": "L4"}, 0, 8),
        ({"labels": {"card": "l4"}}, 0, 8),
        ({"labels": {"card": "14"}}, 0, 0),
        ({"gpu_memory": "16GiB"}, 8, 8),
        ({"gpu_memory": "40GiB"}, 8, 0),
    ],
)
def test_a_group_is_known_by_what_its_manifest_says(asked, shipped, with_the_manuals_group):
    cluster = find("cluster", "RayCluster")
    assert runs_at_once(cluster, Resources(**asked)) == shipped
    page = (PROJECT / "docs/kubernetes.md").read_text()
    [[group]] = map(yaml.safe_load, re.findall(r"```yaml\n(# in workerGroupSpecs\n.*?)```", page, re.DOTALL))
    cluster["spec"]["workerGroupSpecs"][0] |= group
    assert runs_at_once(cluster, Resources(**asked)) == with_the_manuals_group
