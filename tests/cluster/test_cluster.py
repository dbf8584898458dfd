"""Declared GPUs, further nodes, Ray Train, jobs and S3, on a real head."""

import json
import os
import shutil
import subprocess
import sys
from collections import Counter
from pathlib import Path
from urllib.parse import urlencode

import pytest
from pyarrow.fs import S3FileSystem

from tests.support.servers import (
    BIN,
    answers,
    can_mount,
    free_port,
    kill_tree,
    ray_head,
    ray_node,
    serve,
    wait_until,
)
from tests.support.sweeping import Sweep, as_json, assert_mirrored, runs_of, seedrace

pytestmark = pytest.mark.ray

DECLARED = "toys:OnDeclaredGpu"


def most_at_once(lines):
    return max(sum(other["began"] <= line["began"] < other["ended"] for other in lines) for line in lines)


def running(result):
    return [run for run in runs_of(result).values() if run["state"] == "running" and run["iterations"]]


def held(env):
    """The GPUs that are reserved, and the placement groups that live, on the cluster."""
    script = (
        "import ray; ray.init(); print(2 - ray.available_resources().get('GPU', 0), "
        "sum(group['state'] != 'REMOVED' for group in ray.util.placement_group_table().values()))"
    )
    printed = subprocess.run([sys.executable, "-c", script], env=env, capture_output=True, check=True).stdout
    return tuple(map(float, printed.split()))


CANCEL_AT_ONCE = """
import random, time
import ray
from ray.air.execution import PlacementGroupResourceManager, ResourceRequest
from seedrace.cluster.ray_internals import tune_for_a_race

ray.init()
random.seed(0)
manager = PlacementGroupResourceManager()
with tune_for_a_race():
    for gpus in [0.01] * 300 + [3]:  # The last can never be placed.
        manager.request_resources(request := ResourceRequest([{"GPU": gpus}]))
        time.sleep(random.uniform(0, 0.002))
        manager.cancel_resource_request(request)
"""


def test_a_request_that_is_cancelled_as_ray_places_it_holds_nothing(on_head):
    subprocess.run([sys.executable, "-c", CANCEL_AT_ONCE], env=on_head, check=True)
    wait_until(lambda: held(on_head) == (0, 0), "the GPUs to be free", seconds=60)


def test_half_a_gpu_packs_two_runs_on_each_card(tmp_path, on_head):
    gate = tmp_path / "gate"
    sweep = Sweep(
        tmp_path,
        on_head,
        trainer=DECLARED,
        iterations=600,
        seeds=6,
        params={"gate": str(gate)},
        resources={"gpu": 0.5},
    )
    with sweep.started() as driver:
        sweep.wait_for(lambda result: sum(run["iterations"] > 6 for run in running(result)) == 4)
        gate.touch()
        result = json.loads(driver.communicate()[0])
    slow = [line for line in sweep.trace() if line["ended"] - line["began"] > 0.2]
    assert most_at_once(slow) == 4
    assert Counter(gpu for gpu, _ in {(line["gpu"], line["pid"]) for line in sweep.trace()}) == {
        "0": 2,
        "1": 2,
    }
    assert any("steps/s are not comparable" in note for note in result["notes"])
    assert held(on_head) == (0, 0)


def test_a_request_that_can_never_be_met_says_so(tmp_path, on_head):
    error = Sweep(tmp_path, on_head, resources={"gpu": 4}).run(status=2)["error"]
    assert "1 CPU, 4 GPU" in error and "(8 CPU, 2 GPU)" in error


@pytest.mark.skipif(shutil.which("nvidia-smi") is not None, reason="the declared GPUs are real")
def test_a_gpu_that_torch_cannot_see_stops_the_sweep(tmp_path, on_head):
    sweep = Sweep(tmp_path, on_head, seeds=1, resources={"gpu": 1})
    assert "Ray assigned GPU" in sweep.run(status=1)["error"]
    assert not sweep.trace_file.exists()


def test_a_command_is_asked_whether_it_takes_a_gpu_and_with_0_sees_none(tmp_path, on_head):
    script = """printf '{"step": 1, "hidden": %s}' $([ "${CUDA_VISIBLE_DEVICES-all}" ]; echo $?)"""
    (tmp_path / "train.sh").write_text(script)
    keys = {"command": "sh ./train.sh {seed}", "steps": 1, "metric": "hidden", "mode": "max", "seeds": 1}
    (tmp_path / "sweep.yaml").write_text(json.dumps(keys | {"tracking": False}))
    refused = as_json("run", "sweep.yaml", cwd=tmp_path, env=on_head, status=2)
    assert "does not say whether its runs train on one" in refused["error"]
    result = as_json("run", "sweep.yaml", "--set", "resources.gpu=0", cwd=tmp_path, env=on_head)
    assert result["configs"][0]["score"] == 1


def test_a_run_waits_for_memory_that_another_process_holds(tmp_path, head, on_head):
    taken = tmp_path / "taken"
    taken.write_text("20")
    (tmp_path / "fakes").mkdir()
    shutil.copy(Path(__file__).parents[1] / "support/fake_pynvml.py", tmp_path / "fakes/pynvml.py")
    faked = ["env", f"PYTHONPATH={tmp_path}/fakes", f"FAKE_GIB_TAKEN={taken}", "CUDA_VISIBLE_DEVICES=1,2"]
    with ray_node(
        head, tmp_path / "node.log", "--num-cpus=4", "--num-gpus=2", "--labels=cards=real", prefix=faked
    ):
        asked = {"gpu_memory": "8GiB", "labels": {"cards": "real"}}
        sweep = Sweep(tmp_path, on_head, trainer=DECLARED, seeds=1, resources=asked)
        with sweep.started() as driver:
            sweep.wait_for(lambda result: runs_of(result)["c00-s0"]["activity"])
            assert "8.5 GiB needed, 3.5 GiB free" in seedrace("status", sweep.out).stdout
            assert not sweep.trace_file.exists()
            taken.write_text("2")
            run = runs_of(json.loads(driver.communicate()[0]))["c00-s0"]
    assert run["last"].items() >= {"gpu/memory_gib": 1, "gpu/utilization": 55}.items()
    assert run["shared_gpu"] and run["state"] == "finished"
    assert held(on_head) == (0, 0)


def test_a_killed_node_costs_only_the_iterations_since_the_checkpoint(tmp_path, head, on_head):
    gate, flags = tmp_path / "gate", ("--num-cpus=1", "--labels=pool=spot")
    sweep = Sweep(
        tmp_path,
        on_head,
        iterations=500,
        seeds=1,
        params={"gate": str(gate)},
        checkpoint_every="1s",
        resources={"labels": {"pool": "spot"}},
        tracking=True,
    )
    with ray_node(head, tmp_path / "first.log", *flags) as node, sweep.started() as driver:
        sweep.wait_for(lambda result: result["compute"]["iterations"] > 12)
        kill_tree(node.pid)
        waiting = sweep.wait_for(lambda result: "No live node" in (result["waiting"] or ""))
        lost = runs_of(waiting)["c00-s0"]
        gate.touch()
        with ray_node(head, tmp_path / "second.log", *flags):
            result = json.loads(driver.communicate()[0])
    assert result["state"] == "finished" and runs_of(result)["c00-s0"]["failure"] is None
    saved = int(Path(lost["checkpoint"]).name[:6])
    assert saved > 6 and all(iteration > saved for *_, iteration in sweep.repeats())
    assert_mirrored(result)


def test_a_call_to_a_node_that_is_gone_is_given_up(on_head):
    script = (
        "import ray; from seedrace.cluster import connection; ray.init(); "
        "connection.NODE_PATIENCE_SECONDS = 1e9; connection.on_node('0' * 56, lambda: None)"
    )
    ended = subprocess.run([sys.executable, "-c", script], env=on_head, capture_output=True, timeout=300)
    assert b"ray.exceptions." in ended.stderr and b"in on_node" in ended.stderr


@pytest.mark.skipif(not can_mount(), reason="needs a mount namespace")
def test_an_out_that_another_node_cannot_see_is_refused(tmp_path, head, on_head):
    private = tmp_path / "private"
    private.mkdir()
    blind = [
        "unshare",
        "--mount",
        "--map-root-user",
        "sh",
        "-c",
        f'mount -t tmpfs none {private} && exec "$@"',
        "sh",
    ]
    sweep = Sweep(tmp_path, on_head, out=private / "out", resources={"labels": {"disk": "own"}})
    with ray_node(head, tmp_path / "node.log", "--num-cpus=1", "--labels=disk=own", prefix=blind):
        assert "cannot reach" in sweep.run(status=2)["error"]
    assert not sweep.trace_file.exists()


def test_ray_train_cuts_stops_and_resumes_and_frees_every_gpu(tmp_path, on_head):
    gate = tmp_path / "gate"
    sweep = Sweep(
        tmp_path,
        on_head,
        trainer="toys:Parallel",
        iterations=400,
        params={"gate": str(gate), "gate_at": 4},
        search={"quality": {"grid": [1, 1000]}},
        seeds=1,
        asha={"rungs": [0.01], "protect": 1},
        resources={"workers": 2, "gpu": 1},
        tracking=True,
    )
    with sweep.started():
        first = sweep.wait_for(lambda result: any(run["iterations"] > 5 for run in running(result)))
        assert held(on_head)[0] == 2
        sweep.wait_for(lambda result: result["compute"]["iterations"] > first["compute"]["iterations"])
        assert as_json("stop", sweep.out)["state"] == "stopped"
    assert held(on_head) == (0, 0)

    gate.touch()
    result = sweep.run()
    runs = runs_of(result)
    assert [(run["state"], run["iterations"]) for run in runs.values()] == [("finished", 400), ("cut", 4)]
    weights = [
        json.loads(file.read_text()) for file in Path(runs["c01-s0"]["checkpoint"]).rglob("weight.json")
    ]
    assert weights == [200, 200] and not sweep.repeats()
    assert held(on_head) == (0, 0)
    assert_mirrored(result)


@pytest.mark.parametrize("engine", ["tune", "train"])
def test_a_drained_node_costs_only_the_iterations_since_the_checkpoint(tmp_path, head, on_head, engine):
    """A pre-empted pod gets SIGTERM. Tune and Train would then run the same stretch again from its start."""
    gate, flags = tmp_path / "gate", ("--num-cpus=1", f"--labels=drained={engine}")
    asked = {"engine": engine, "labels": {"drained": engine}}
    sweep = Sweep(
        tmp_path,
        on_head,
        iterations=500,
        seeds=1,
        params={"gate": str(gate)},
        checkpoint_every="1s",
        resources=asked,
    )
    with ray_node(head, tmp_path / "first.log", *flags) as node, sweep.started() as driver:
        sweep.wait_for(lambda result: result["compute"]["iterations"] > 12)
        with ray_node(head, tmp_path / "second.log", *flags):
            node.terminate()
            node.wait()
            gate.touch()
            result = json.loads(driver.communicate()[0])
    assert (result["state"], result["warnings"]) == ("finished", [])
    assert len({line["pid"] for line in sweep.trace()}) == 2
    assert all(iteration > 6 for *_, iteration in sweep.repeats())


def test_a_failure_on_ray_train_frees_every_gpu(tmp_path, on_head):
    sweep = Sweep(
        tmp_path,
        on_head,
        trainer="toys:Parallel",
        seeds=1,
        params={"fault": "raise"},
        resources={"workers": 2, "gpu": 1},
    )
    assert "the robot fell over" in runs_of(sweep.run(status=1))["c00-s0"]["failure"]
    assert held(on_head) == (0, 0)


@pytest.fixture
def s3(tmp_path):
    """A URI in a real bucket."""
    if not shutil.which("weed"):
        pytest.skip("needs SeaweedFS")
    identity = {
        "name": "test",
        "credentials": [{"accessKey": "key", "secretKey": "s3cret-key"}],
        "actions": ["Admin"],
    }
    (tmp_path / "s3.json").write_text(json.dumps({"identities": [identity]}))
    ports = {
        f"{part}.port{kind}": free_port()
        for part in ("master", "volume", "filer", "s3")
        for kind in ("", ".grpc")
    }
    command = [
        "weed",
        "server",
        "-s3",
        f"-s3.config={tmp_path}/s3.json",
        f"-dir={tmp_path}",
        "-ip=127.0.0.1",
        "-ip.bind=127.0.0.1",
    ]
    command += [
        "-master.volumeSizeLimitMB=16",
        "-master.telemetry=false",
        "-s3.port.iceberg=0",
        *(f"-{name}={port}" for name, port in ports.items()),
    ]
    endpoint = f"127.0.0.1:{ports['s3.port']}"
    with serve(
        command, env=os.environ, log=tmp_path / "weed.log", ready=lambda: answers(f"http://{endpoint}/status")
    ):
        options = {"scheme": "http", "endpoint_override": endpoint, "region": "us-east-1"}
        S3FileSystem(
            access_key="key", secret_key="s3cret-key", allow_bucket_creation=True, **options
        ).create_dir("bucket")
        yield f"s3://key:s3cret-key@bucket/sweep?{urlencode(options, safe=':')}"


@pytest.fixture
def head_for_jobs(tmp_path):
    with ray_head(tmp_path, "--num-cpus=0", jobs=True) as head:
        yield head


def test_a_job_on_a_second_node_stops_and_resumes_in_s3(tmp_path, head_for_jobs, s3):
    head, work, gate = head_for_jobs, tmp_path / "work", tmp_path / "gate"
    work.mkdir()
    keys = {
        "resources": {"labels": {"role": "worker"}},
        "tracking": {"uri": f"sqlite:///{tmp_path}/mlflow.db"},
    }
    sweep = Sweep(
        work, out=s3, trainer="toys:Untidy", iterations=400, seeds=1, params={"gate": str(gate)}, **keys
    )

    def job(*arguments, env=head.env):
        command = [BIN / "ray", "job", arguments[0], "--address", head.dashboard, *arguments[1:]]
        return subprocess.run(command, env=env, cwd=work, capture_output=True, text=True)

    def submit(out, *flags, program=("seedrace",), **options):
        command = [*program, "run", "sweep.json", "--out", out]
        return job("submit", *flags, "--working-dir", ".", "--", *command, **options)

    # The first job runs a checkout's code, which says who imported it, and the second the installed package.
    checkout = shutil.copytree(Path(__file__).parents[2] / "platform", work / "platform")
    with (checkout / "seedrace/__init__.py").open("a") as package:
        package.write(f"import os; open(f'{tmp_path}/imported-{{os.getpid()}}', 'w').close()")
    from_checkout = ["--runtime-env-json", json.dumps({"env_vars": {"PYTHONPATH": "platform"}})]

    assert submit(s3, env=head.env | {"RAY_AUTH_TOKEN": "wrong"}).returncode != 0
    vanishing = submit("out")
    assert (
        vanishing.returncode != 0 and "would vanish" in vanishing.stdout and "exit code 2" in vanishing.stdout
    )

    with ray_node(head, tmp_path / "node.log", "--num-cpus=1", "--labels=role=worker"):
        submit(
            s3, "--no-wait", "--submission-id", "first", *from_checkout, program=("python", "-m", "seedrace")
        )
        wait_until(lambda: sweep.trace_file.exists() and len(sweep.trace()) > 25, "the job to train")
        assert (tmp_path / f"imported-{sweep.trace()[0]['pid']}").exists()
        assert as_json("status", s3)["state"] == "running"
        assert job("stop", "first").returncode == 0
        assert as_json("status", s3)["state"] in ("stopped", "interrupted")
        gate.touch()
        assert submit(s3).returncode == 0

    result = as_json("report", s3)
    assert result["state"] == "finished" and "s3cret" not in json.dumps(result)
    assert runs_of(result)["c00-s0"]["checkpoint"].startswith(
        "s3://bucket/sweep/runs/c00-s0/checkpoints/000400"
    )
    assert all(iteration > 10 for *_, iteration in sweep.repeats())
    as_json("export", s3, "--to", tmp_path / "policy")
    assert (tmp_path / "policy/policy.txt").read_text() == "400"
    assert_mirrored(result)


def test_an_autoscaler_brings_up_a_node_that_the_cluster_lacks(tmp_path):
    """Ray's own autoscaler, with its provider that starts nodes on this machine."""
    first, port = "f" * 51 + "00000", free_port()
    kinds = {"ray.head.default": {"CPU": 0}, "gpu": {"CPU": 1, "GPU": 1, "object_store_memory": 10**8}}
    config = {
        "cluster_name": "fake_multinode",
        "max_workers": 1,
        "provider": {
            "type": "fake_multinode",
            "launch_multiple": True,
            "head_node_id": first,
            "gcs_address": f"127.0.0.1:{port}",
            "use_node_id_as_ip": True,
            "disable_node_updaters": True,
            "disable_launch_config_check": True,
        },
        "available_node_types": {
            name: {"resources": each, "node_config": {}, "max_workers": int(name == "gpu")}
            for name, each in kinds.items()
        },
        "head_node_type": "ray.head.default",
    }
    config |= {"upscaling_speed": 1, "idle_timeout_minutes": 5, "auth": {}, "docker": {}, "file_mounts": {}}
    steps = ("initialization", "setup", "head_setup", "worker_setup", "head_start_ray", "worker_start_ray")
    config |= {f"{step}_commands": [] for step in steps} | {"cluster_synced_files": []}
    (tmp_path / "cluster.yaml").write_text(json.dumps(config))
    fake = {
        "RAY_FAKE_CLUSTER": "1",
        "RAY_OVERRIDE_NODE_ID_FOR_TESTING": first,
        "RAY_CLOUD_INSTANCE_ID": first,
        "AUTOSCALER_UPDATE_INTERVAL_S": "1",
    }
    with ray_head(
        tmp_path, "--num-cpus=0", f"--autoscaling-config={tmp_path}/cluster.yaml", port=port, **fake
    ) as head:
        env = head.env | {"RAY_ADDRESS": head.address}
        sweep = Sweep(tmp_path, env, trainer=DECLARED, seeds=1, resources={"gpu": 1})
        assert "GPU 0" in runs_of(sweep.run())["c00-s0"]["device"]
