"""What KubeRay's schemas accept, and its operator or Ray then refuses."""

import re

import ray
import yaml

from tests.support.k8s.manifests import cluster_spec, pod_templates

LONGEST_NAME = {"RayJob": 47, "RayCluster": 53}
SUBMISSION_MODES = ("K8sJobMode", "HTTPMode", "InteractiveMode", "SidecarMode")


def problems(resource):
    name, cluster = resource["metadata"]["name"], cluster_spec(resource)
    if len(name) > LONGEST_NAME[resource["kind"]] or not re.fullmatch(r"[a-z]([-a-z0-9]*[a-z0-9])?", name):
        yield "the name is too long, or no DNS label"
    if cluster.get("rayVersion") != ray.__version__:
        yield "rayVersion is not the image's"  # Without it, the operator refuses token authentication.
    if cluster.get("authOptions", {}).get("mode") != "token":
        yield "no token authentication"
    for group in cluster["workerGroupSpecs"]:
        if not group["minReplicas"] <= group["replicas"] <= group["maxReplicas"]:
            yield "replicas are out of order"
    containers = [each for pod in pod_templates(resource).values() for each in pod["spec"]["containers"]]
    if len({each.get("image") for each in containers}) > 1 or not containers[0].get("image"):
        yield "the pods lack one common image"
    for each in containers:
        if not str(each["resources"]["limits"].get("nvidia.com/gpu", 0)).isdigit():
            yield "a pod asks for part of a GPU"
    if resource["kind"] == "RayJob":
        yield from _job_problems(resource["spec"])


def _job_problems(job):
    if job.get("submissionMode", "K8sJobMode") not in SUBMISSION_MODES:
        yield "unknown submissionMode"
    if job["rayClusterSpec"].get("authOptions", {}).get("enableK8sTokenAuth"):
        yield "a RayJob cannot use Kubernetes tokens"
    if re.search(r"[;&|<>$`]", job["entrypoint"]):
        yield "the submitter's shell would act on the entrypoint"  # It is pasted into a script, unquoted.
    try:
        dict(yaml.safe_load(job.get("runtimeEnvYAML", "{}")))
    except (yaml.YAMLError, TypeError, ValueError):
        yield "runtimeEnvYAML is no YAML mapping"
