"""The manifests as kustomize renders them, and the pods within."""

import functools
import re
import shlex
import shutil
import subprocess
from pathlib import Path

import pytest
import yaml

PROJECT = Path(__file__).resolve().parents[3]
K8S = PROJECT / "k8s"
OVERLAYS = sorted(
    file.parent.name
    for file in K8S.glob("*/kustomization.yaml")
    if yaml.safe_load(file.read_text())["kind"] == "Kustomization"
)


def program(name):
    """The project's own first, since a system's kubectl may be too old for the server."""
    found = shutil.which(name, path=PROJECT / ".tools/bin") or shutil.which(name)
    return found or pytest.skip(f"{name} is not installed")


@functools.cache
def _rendered(folder):
    built = subprocess.run([program("kustomize"), "build", folder], capture_output=True, text=True)
    assert (built.returncode, built.stderr) == (0, "")
    return built.stdout


def render(*overlays):
    """Each is a name in k8s/, or a path."""
    texts = [_rendered(K8S / overlay) for overlay in overlays]
    return [resource for text in texts for resource in yaml.load_all(text, yaml.CSafeLoader)]


def find(overlay, kind, name=None):
    [resource] = [r for r in render(overlay) if r["kind"] == kind and name in (None, r["metadata"]["name"])]
    return resource


def cluster_spec(resource):
    return resource["spec"].get("rayClusterSpec", resource["spec"])


def pod_templates(resource):
    """By role: `head`, `worker-GROUP`, `submitter`, or the name of a workload."""
    if resource["kind"] in ("Deployment", "StatefulSet"):
        return {resource["metadata"]["name"]: resource["spec"]["template"]}
    if resource["kind"] not in ("RayCluster", "RayJob"):
        return {}
    cluster = cluster_spec(resource)
    templates = {"head": cluster["headGroupSpec"]["template"]}
    templates |= {f"worker-{group['groupName']}": group["template"] for group in cluster["workerGroupSpecs"]}
    if "submitterPodTemplate" in resource["spec"]:
        templates["submitter"] = resource["spec"]["submitterPodTemplate"]
    return templates


def pods(*overlays):
    return {role: pod for resource in render(*overlays) for role, pod in pod_templates(resource).items()}


def container(pod):
    return pod["spec"]["containers"][0]


def mounts(pod):
    """The volume at each path."""
    volumes = {volume["name"]: volume for volume in pod["spec"].get("volumes", [])}
    return {mount["mountPath"]: volumes[mount["name"]] for mount in container(pod).get("volumeMounts", [])}


def edited(resource, path, value):
    """Sets the field at a path such as `spec/groups/0/name`. None removes it."""
    *parents, last = (int(key) if key.isdigit() else key.replace("~", "/") for key in path.split("/"))
    parent = functools.reduce(lambda inner, key: inner[key], parents, resource)
    if value is None:
        del parent[last]
    else:
        parent[last] = value
    return resource


def swapped(command, swaps):
    """A manifest's command, with its names, ports and paths exchanged for this machine's."""
    for old, new in swaps.items():
        assert any(old in word for word in command), f"the command no longer has {old}"
        command = [word.replace(old, str(new)) for word in command]
    return command


def start_flags(group):
    """For `ray start`, as the operator derives them."""
    limits = container(group["template"])["resources"]["limits"]
    params = {"num-cpus": limits.get("cpu")} | group["rayStartParams"]
    return [f"--{name}={value}" for name, value in params.items()]


def local_entrypoint(overlay, folder, **changes):
    """The RayJob's command, with the head's volumes in `folder` and `changes` in its sweep file."""
    volumes = {path: folder / volume["name"] for path, volume in mounts(pods(overlay)["head"]).items()}
    for path in volumes.values():
        path.mkdir(exist_ok=True)
    sweep = yaml.safe_load(find(overlay, "ConfigMap")["data"]["sweep.yaml"])
    (volumes["/sweep"] / "sweep.yaml").write_text(yaml.dump(sweep | changes))
    shutil.copy(PROJECT / "tests/support/user/toys.py", volumes["/sweep"])
    command = shlex.split(find(overlay, "RayJob")["spec"]["entrypoint"])
    return [re.sub(r"(?<![^=])/\w+", lambda path: str(volumes[path[0]]), word) for word in command]
