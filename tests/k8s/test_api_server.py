"""Every overlay before a real API server, and Ray's real autoscaler writing to it."""

import pytest

from tests.support.k8s.api_server import api_server
from tests.support.k8s.manifests import (
    OVERLAYS,
    cluster_spec,
    edited,
    find,
    local_entrypoint,
    pods,
    render,
    start_flags,
)
from tests.support.servers import BIN, ray_head, serve

pytestmark = [pytest.mark.ray, pytest.mark.xdist_group("kube-apiserver")]


@pytest.fixture(scope="module")
def api(tmp_path_factory, test_data):
    with api_server(tmp_path_factory.mktemp("api-server"), test_data / "kuberay-crds") as api:
        yield api


def as_pod(name, template):
    metadata = template["metadata"] | {"name": name}
    return {"apiVersion": "v1", "kind": "Pod", "metadata": metadata, "spec": template["spec"]}


def operators_pods(overlay):
    """The pods that the templates lead to, with the sidecar that the operator gives an autoscaling head."""
    templates = pods(overlay)
    if head := templates.get("head"):
        [resource] = [r for r in render(overlay) if r["apiVersion"] == "ray.io/v1"]
        security = cluster_spec(resource)["autoscalerOptions"].get("securityContext")
        head["spec"]["containers"].append(
            {"name": "autoscaler", "image": "same", "securityContext": security}
        )
    return {role: as_pod(role, template) for role, template in templates.items()}


@pytest.mark.parametrize("overlay", OVERLAYS)
def test_an_overlay_and_its_pods_are_admitted_without_a_warning(overlay, api):
    # Inside a Ray resource a pod meets only a schema. As a Pod it meets every rule, and Pod Security.
    assert api.complaints(*render(overlay), *operators_pods(overlay).values()) == ""


def test_the_server_refuses_mistakes(api):
    def job(path, value):
        return edited(find("job", "RayJob"), path, value)

    def worker(path, value):
        return edited(operators_pods("job")["worker-gpu"], f"spec/containers/0/{path}", value)

    complaints = api.complaints(
        job("spec/backofLimit", 3),
        job("spec/rayClusterSpec/authOptions/mode", "password"),
        worker("resources/limits/nvidia.com~gpu", "0.5"),
        worker("volumeMounts/0/name", "absent"),
        worker("securityContext", None),
    )
    for expected in ("backofLimit", '"password"', "must be an integer", '"absent"', "violates PodSecurity"):
        assert expected in complaints


def test_the_job_on_a_cluster_with_no_workers_gets_gpu_workers_ordered(api, tmp_path, monkeypatch):
    # What the operator does: it makes the RayCluster and the head's pod, and tells Ray their names.
    name, spec = "sweep-first", find("job", "RayJob")["spec"]["rayClusterSpec"]
    pod = edited(operators_pods("job")["head"], "metadata/name", name)
    pod["metadata"]["labels"] |= {
        "ray.io/cluster": name,
        "ray.io/node-type": "head",
        "ray.io/group": "headgroup",
    }
    api.create(
        {"apiVersion": "ray.io/v1", "kind": "RayCluster", "metadata": {"name": name}, "spec": spec}, pod
    )
    told = dict.fromkeys(("RAY_CLUSTER_NAME", "RAY_HEAD_POD_NAME", "RAY_CLOUD_INSTANCE_ID"), name)
    told |= {"RAY_CLUSTER_NAMESPACE": "seedrace", "RAY_NODE_TYPE_NAME": "headgroup", "KUBERAY_CRD_VER": "v1"}
    for variable, value in (api.for_ray | told | {"RAY_enable_autoscaler_v2": "true"}).items():
        monkeypatch.setenv(variable, value)

    def ordered():
        path = "jsonpath={.spec.workerGroupSpecs[0].replicas}"
        return int(api.kubectl("get", "raycluster", name, "--output", path).stdout)

    flags = [*start_flags(spec["headGroupSpec"]), "--no-monitor"]
    with ray_head(tmp_path, *flags) as head:
        autoscaler = [BIN / "ray", "kuberay-autoscaler", f"--gcs-address={head.address}"]
        autoscaler += [f"--cluster-name={name}", "--cluster-namespace=seedrace"]
        env, log = head.env | {"RAY_ADDRESS": head.address}, tmp_path / "autoscaler.log"
        toy = {"trainer": "toys:Toy", "params": {}, "tracking": False}
        sweep = local_entrypoint("job", tmp_path, **toy, resources={"workers": 2, "gpu": 1})

        def scaled():
            return "Submitting a scale request" in log.read_text() and ordered()

        with (
            serve(autoscaler, env=env, log=log, ready=lambda: "Using Autoscaling Config" in log.read_text()),
            serve(sweep, env=env, log=tmp_path / "sweep.log", ready=scaled),
        ):
            assert ordered() == 2  # A pod for each rank's GPU, where one pod would hold both their CPUs.
