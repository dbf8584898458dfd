"""The kinds of node that a cluster's autoscaler may add. Ray has no public call for this."""

import os
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import psutil
import ray
from ruamel.yaml import YAML

from seedrace.cluster import ray_internals
from seedrace.cluster.resources import Node

UNLIMITED = 1000


def node_groups() -> list[Node]:
    """Call it on the head's node. Empty if there is no autoscaler."""
    return groups_of(_from_cluster_launcher() or _from_kuberay() or _from_platform())


def groups_of(config: Mapping[str, Any]) -> list[Node]:
    """From Ray's autoscaling config."""
    groups = [
        Node(
            name,
            group.get("resources") or {},
            group.get("labels"),
            count=group.get("max_workers", config.get("max_workers", 0)),
        )
        for name, group in config.get("available_node_types", {}).items()
    ]
    return [group for group in groups if group.count]


def _from_cluster_launcher() -> Mapping[str, Any]:
    """`ray up` gives the head's monitor process the path of its config."""
    port = ray.get_runtime_context().gcs_address.rpartition(":")[2]
    for process in psutil.process_iter(["cmdline"]):
        flags = dict(word.split("=", 1) for word in process.info["cmdline"] or () if "=" in word)
        if flags.get("--gcs-address", "").endswith(f":{port}") and "--autoscaling-config" in flags:
            return dict(YAML(typ="safe").load(Path(flags["--autoscaling-config"])))
    return {}


def _from_kuberay() -> Mapping[str, Any]:
    name, namespace = os.environ.get("RAY_CLUSTER_NAME"), os.environ.get("RAY_CLUSTER_NAMESPACE")
    return ray_internals.kuberay_config(name, namespace) if name and namespace else {}


def _from_platform() -> Mapping[str, Any]:
    """A managed platform may report its groups to Ray, where Ray Data and Ray Train look for them."""
    groups = {
        group.name: {
            "resources": dict(group.resources),
            "max_workers": UNLIMITED if group.max_count < 0 else group.max_count,
        }
        for group in ray_internals.reported_node_groups()
    }
    return {"available_node_types": groups}
