"""What the manifests promise, and no schema checks."""

import re
import shutil
import subprocess

import pytest
import yaml

from tests.support.k8s.manifests import (
    K8S,
    OVERLAYS,
    PROJECT,
    container,
    edited,
    find,
    mounts,
    pods,
    program,
    render,
)

WITH_RAY = {"cluster": "RayCluster", "cluster-cpu": "RayCluster", "job": "RayJob", "job-cpu": "RayJob"}
WORKERS = "spec/rayClusterSpec/workerGroupSpecs/0"


@pytest.fixture
def problems():
    from tests.support.k8s.kuberay_rules import problems

    return lambda resource: list(problems(resource))


@pytest.fixture
def k8s_copy(tmp_path):
    return shutil.copytree(K8S, tmp_path / "k8s")


def test_no_overlay_escapes_these_tests():
    assert set(OVERLAYS) == {"services", *WITH_RAY}


@pytest.mark.parametrize("overlay", OVERLAYS)
def test_kubectl_renders_what_kustomize_does(overlay):
    rendered = subprocess.check_output([program("kubectl"), "kustomize", K8S / overlay])
    assert list(yaml.safe_load_all(rendered)) == render(overlay)


@pytest.mark.parametrize(("overlay", "kind"), WITH_RAY.items())
def test_the_operator_has_nothing_to_refuse(overlay, kind, problems):
    assert problems(find(overlay, kind)) == []


@pytest.mark.parametrize(
    ("path", "value", "problem"),
    [
        ("metadata/name", "s" * 48, "name is too long"),
        ("metadata/name", "1st.sweep", "no DNS label"),
        ("spec/submissionMode", "JobMode", "submissionMode"),
        ("spec/runtimeEnvYAML", "env_vars: [", "runtimeEnvYAML"),
        ("spec/entrypoint", "cd /data && seedrace run x", "submitter's shell"),
        ("spec/rayClusterSpec/rayVersion", None, "rayVersion"),
        ("spec/rayClusterSpec/authOptions", None, "no token"),
        ("spec/rayClusterSpec/authOptions/enableK8sTokenAuth", True, "Kubernetes tokens"),
        (f"{WORKERS}/minReplicas", 9, "out of order"),
        (f"{WORKERS}/template/spec/containers/0/image", None, "image"),
        (f"{WORKERS}/template/spec/containers/0/resources/limits/nvidia.com~gpu", "0.5", "part of a GPU"),
    ],
)
def test_each_mistake_that_the_schemas_accept_is_caught(path, value, problem, problems):
    [found] = problems(edited(find("job", "RayJob"), path, value))
    assert problem in found


@pytest.mark.parametrize(
    ("overlay", "group", "size"),
    [("cluster", "gpu", {"CPU": 8, "GPU": 1}), ("cluster-cpu", "cpu", {"CPU": 2})],
)
def test_rays_autoscaler_reads_workers_that_scale_from_zero(overlay, group, size):
    from ray.autoscaler._private.kuberay.autoscaling_config import _derive_autoscaling_config_from_ray_cr

    cluster = find(overlay, "RayCluster")
    nodes = _derive_autoscaling_config_from_ray_cr(cluster)["available_node_types"]
    assert cluster["spec"]["enableInTreeAutoscaling"]
    assert nodes["headgroup"]["resources"]["CPU"] == 0
    assert {name: amount for name, amount in nodes[group]["resources"].items() if name != "memory"} == size
    assert (nodes[group]["min_workers"], nodes[group]["max_workers"]) == (0, 8)


@pytest.mark.parametrize("overlay", ["cluster-cpu", "job-cpu"])
def test_the_cpu_overlays_ask_for_no_gpu(overlay):
    assert "nvidia.com" not in yaml.dump(render(overlay))


@pytest.mark.parametrize("overlay", WITH_RAY)
def test_every_ray_node_mounts_the_shared_volume_at_the_same_path(overlay):
    nodes = [pod for role, pod in pods(overlay).items() if role != "submitter"]
    [claim] = {mounts(pod)["/data"]["persistentVolumeClaim"]["claimName"] for pod in nodes}
    assert find("services", "PersistentVolumeClaim", claim)["spec"]["accessModes"] == ["ReadWriteMany"]


@pytest.mark.parametrize("overlay", ["job", "job-cpu"])
def test_a_job_retries_and_owns_nothing_that_must_outlive_it(overlay):
    job = find(overlay, "RayJob")["spec"]
    assert job["backoffLimit"] > 0
    assert job["shutdownAfterJobFinishes"]
    assert [resource["kind"] for resource in render(overlay)] == ["ConfigMap", "RayJob"]


def test_a_lost_head_is_replaced_long_before_the_operator_gives_the_job_up():
    head, submitter = (pods("job")[role] for role in ("head", "submitter"))
    waits = {each["key"]: each["tolerationSeconds"] for each in head["spec"]["tolerations"]}
    assert waits.keys() == {"node.kubernetes.io/not-ready", "node.kubernetes.io/unreachable"}
    assert max(waits.values()) <= 60  # The operator's default is 300 s.
    for pod in (head, submitter):
        assert pod["metadata"]["annotations"]["cluster-autoscaler.kubernetes.io/safe-to-evict"] == "false"


@pytest.mark.parametrize("overlay", ["cluster", "cluster-cpu"])
def test_every_ray_node_asks_for_disk_and_for_no_more_than_its_limits(overlay):
    for pod in pods(overlay).values():
        requests, limits = (container(pod)["resources"][kind] for kind in ("requests", "limits"))
        assert "ephemeral-storage" in requests
        assert int(requests.get("cpu", 0)) <= int(limits.get("cpu", requests.get("cpu")))


def test_every_service_and_claim_finds_its_other_end():
    templates = pods("services")
    for name, pod in templates.items():
        service = find("services", "Service", name)["spec"]
        assert service["selector"].items() <= pod["metadata"]["labels"].items()
        assert [port["targetPort"] for port in service["ports"]] == [container(pod)["ports"][0]["name"]]
        for volume in mounts(pod).values():
            assert find("services", "PersistentVolumeClaim", volume["persistentVolumeClaim"]["claimName"])


def test_the_password_comes_only_from_the_secret_that_the_docs_make():
    resources = render(*OVERLAYS)
    assert "Secret" not in {resource["kind"] for resource in resources}
    assert not re.search(r"://[^/\s]*:[^/\s]*@", yaml.dump(resources))
    variables = [variable for pod in pods(*OVERLAYS).values() for variable in container(pod).get("env", [])]
    secrets = [v.get("valueFrom") for v in variables if re.search("PASSWORD|TOKEN|SECRET", v["name"])]
    assert secrets == [{"secretKeyRef": {"name": "postgres", "key": "password"}}] * 2
    assert "secret generic postgres --from-literal=password=" in (PROJECT / "docs/kubernetes.md").read_text()


def test_one_file_sets_the_image_and_the_namespace(k8s_copy):
    site = k8s_copy / "site/kustomization.yaml"
    settings = yaml.safe_load(site.read_text())
    settings["images"][0] |= {"newName": "mine", "newTag": "2"}
    site.write_text(yaml.dump(settings | {"namespace": "robots"}))
    for overlay in (k8s_copy / name for name in OVERLAYS):
        names = {r["metadata"].get("namespace", r["metadata"]["name"]) for r in render(overlay)}
        assert names == {"robots"}
        assert {container(pod)["image"] for pod in pods(overlay).values()} - {"postgres:18"} == {"mine:2"}


def test_a_second_job_brings_its_own_name_and_sweep(k8s_copy):
    (folder := k8s_copy / "reach").mkdir()
    (folder / "sweep.yaml").write_text("name: reach\n")
    docs = (PROJECT / "docs/kubernetes.md").read_text()
    [overlay] = re.findall(r"```yaml\n(# k8s/reach/kustomization.yaml\n.*?)```", docs, re.DOTALL)
    (folder / "kustomization.yaml").write_text(overlay)
    assert find(folder, "RayJob", "sweep-reach")
    [name] = {mounts(pods(folder)[role])["/sweep"]["configMap"]["name"] for role in ("head", "worker-gpu")}
    assert find(folder, "ConfigMap", name)["data"] == {"sweep.yaml": "name: reach\n"}


def admits(policies, source, target, port, *, same_namespace):
    """NetworkPolicy's rule, for the selectors that we use. `source` and `target` are a pod's labels."""

    def selects(selector, labels):
        assert selector.keys() <= {"matchLabels"}
        return selector.get("matchLabels", {}).items() <= labels.items()

    guarding = [policy for policy in policies if selects(policy["podSelector"], target)]
    return not guarding or any(
        selects(peer["podSelector"], source) and (same_namespace or peer.get("namespaceSelector") == {})
        for policy in guarding
        for rule in policy.get("ingress", [])
        if {"port": port} in rule.get("ports", [{"port": port}])
        for peer in rule["from"]
    )


def test_the_network_policies_admit_what_is_needed_and_no_more():
    policies = [r["spec"] for r in render("services") if r["kind"] == "NetworkPolicy"]
    labels = {role: pod["metadata"]["labels"] for role, pod in pods("services", "job").items()}
    labels["stranger"] = {}
    outside = {"operator": {"app.kubernetes.io/component": "kuberay-operator"}, "other-ray": labels["head"]}
    ports = (5000, 5432, 6379, 8265, 43210)
    admitted = {
        (source, target, port)
        for source, its_labels in (labels | outside).items()
        for target in labels
        for port in ports
        if admits(policies, its_labels, labels[target], port, same_namespace=source in labels)
    }
    ray = ("head", "worker-gpu")
    assert admitted == {
        *((source, target, port) for source in ray for target in ray for port in ports),
        *((source, target, 8265) for source in ("submitter", "operator") for target in ray),
        *((source, "mlflow", 5000) for source in ray),
        ("mlflow", "postgres", 5432),
    }
