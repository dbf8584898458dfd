"""Every private name of Ray that seedrace uses. Check each one before raising Ray's pin."""

import sys
import time
from collections.abc import Iterable, Iterator, Mapping
from contextlib import ExitStack, contextmanager
from functools import partial
from pathlib import Path
from typing import Any
from unittest.mock import patch

import ray
from ray._private import ray_constants, services
from ray._private.node import Node
from ray._private.parameter import RayParams
from ray._raylet import AuthenticationTokenLoader  # type: ignore[attr-defined]
from ray.air._internal import usage
from ray.exceptions import RayActorError, RayTaskError
from ray.experimental import internal_kv
from ray.tune.experiment import Trial
from ray.tune.result import RESULT_DUPLICATE
from ray.util.placement_group import PlacementGroup, placement_group_table, remove_placement_group

NO_RESULT = {RESULT_DUPLICATE: True}
"""Ends a trial without another result, as Tune's function trainables do."""


@contextmanager
def private_head() -> Iterator[None]:
    """For starting a head of our own."""
    with ExitStack() as stack:
        # Ray reads its token and these two variables once in a process, which may be long before a sweep.
        for name in ("ENABLE_RAY_CLUSTER", "RAY_ENABLE_UV_RUN_RUNTIME_ENV"):
            stack.enter_context(patch.object(ray_constants, name, False))
        tokens = AuthenticationTokenLoader.instance()
        tokens.reset_cache()
        stack.callback(tokens.reset_cache)
        if sys.platform == "linux":
            # A signal to the driver's process group must leave Ray up for the last checkpoints. Only on
            # Linux do Ray's processes still die with the driver when they are outside its group.
            apart = partial(services.ConsolePopen, start_new_session=True)
            stack.enter_context(patch.object(services, "ConsolePopen", apart))
        yield


def start_node(head: str, **settings: Any) -> None:
    """Join the head at that address, on free ports, until this process ends. Call it under `private_head`.

    `ray start` has fixed ports, and refuses to join under the setting that keeps Ray from calling out.
    """
    Node(RayParams(gcs_address=head, **settings), head=False, shutdown_at_exit=False, spawn_reaper=True)


def node_gpu_ids(count: int) -> list[str]:
    """Those of the `count` GPUs that this node's Ray hands out, by its own CUDA_VISIBLE_DEVICES."""
    visible = ray._private.worker.global_worker.original_visible_accelerator_ids.get("GPU")
    return (visible or list(map(str, range(count))))[:count]


def kuberay_config(name: str, namespace: str) -> Mapping[str, Any]:
    from ray.autoscaler._private.kuberay import autoscaling_config, node_provider

    try:
        cluster = node_provider.KubernetesHttpApiClient(namespace).get(f"rayclusters/{name}")
    except OSError:  # Only a head that has an autoscaler may read its RayCluster.
        return {}
    return autoscaling_config._derive_autoscaling_config_from_ray_cr(cluster)


def reported_node_groups() -> Iterable[Any]:
    reported = ray._private.state.state.get_cluster_config()
    return reported.node_group_configs if reported else ()


def kv_put(key: str, value: bytes) -> None:
    internal_kv._internal_kv_put(key, value)


def kv_get(key: str) -> bytes | None:
    return internal_kv._internal_kv_get(key)


def kv_keys(prefix: str) -> list[str]:
    return [key.decode() for key in internal_kv._internal_kv_list(prefix)]


def kv_delete(key: str, *, prefix: bool = False) -> None:
    internal_kv._internal_kv_del(key, del_by_prefix=prefix)


def on_train_workers(worker_group: Any, function: Any, *arguments: Any) -> None:
    """From the `on_start` of a Ray Train backend."""
    worker_group.execute(function, *arguments)


@contextmanager
def cancelling_without_leaks() -> Iterator[None]:
    """Tune then cancels a request for resources only once Ray has placed it, or found no room for it.

    A placement group that is removed between Ray's prepare and commit stays reserved until its node restarts.
    """

    def is_being_placed(group: PlacementGroup) -> bool:
        table = placement_group_table(group)
        return table["state"] == "PREPARED" or table["stats"]["scheduling_state"] == "QUEUED"

    def remove(group: PlacementGroup) -> None:
        deadline = time.monotonic() + 2  # A node that is dying never answers.
        while is_being_placed(group) and time.monotonic() < deadline:
            time.sleep(0.005)
        remove_placement_group(group)

    with patch.object(ray.util, "remove_placement_group", remove):
        yield


@contextmanager
def tune_for_a_race() -> Iterator[None]:
    """Around `Tuner.fit`, which then leaves out two things.

    To count callbacks for its usage statistics it imports MLflow, which takes seconds and starts MLflow's
    telemetry. And it asks each new actor for a first result, whose reading raises in the driver if the memory
    monitor has killed that actor.
    """

    def set_actor(trial: Any, actor: Any) -> None:
        trial.temporary_state.ray_actor = actor

    with (
        patch.object(usage, "tag_callbacks", bool),
        patch.object(Trial, "set_ray_actor", set_actor),
        cancelling_without_leaks(),
    ):
        yield


def actor_of(trial: Any) -> Any:
    """Calls to it are served before those that Tune makes afterwards."""
    return trial.temporary_state.ray_actor


def error_of(trial: Any) -> str:
    """`Trial.get_error` reads the copy in storage, which is made later."""
    errors = Path(trial.error_file).read_text(errors="replace") if trial.error_file else ""
    return errors.rpartition("Failure # ")[2].partition("\n")[2]


def rename(trial: Any, name: str) -> None:
    """Its folder too.

    Tune's `trial_name_creator` is called on a copy of the sweep's state, and `trial_dirname_creator` would
    give a run's second trial another folder than its first.
    """
    trial.custom_trial_name = trial.relative_logdir = trial.storage.trial_dir_name = name


class TuneControls:
    """What the race needs of Tune's controller, beyond a scheduler's interface."""

    def __init__(self, given_to_scheduler: Any) -> None:
        self._controller = controller = given_to_scheduler._tune_controller
        self._warm: dict[Any, int] = {}
        # Tune would pickle every trial there has been, for a restore that never comes.
        controller._get_trial_checkpoints = dict
        task_failed = controller._actor_manager._actor_task_failed

        def any_loss_is_a_dead_actor(tracked_actor_task: Any, exception: Exception) -> None:
            """Tune's own loop raises on the error that Ray's memory monitor gives."""
            if not isinstance(exception, RayActorError | RayTaskError):
                exception = RayActorError(error_msg=f"{type(exception).__name__}: {exception}")
            task_failed(tracked_actor_task, exception)

        controller._actor_manager._actor_task_failed = any_loss_is_a_dead_actor

    def keep_warm(self, counts: Mapping[Any, int]) -> None:
        """How many idle actors to keep of each placement group. Tune keeps only one between rounds."""
        for group in self._warm.keys() | counts.keys():
            self._controller._actor_cache.increase_max(group, counts.get(group, 0) - self._warm.get(group, 0))
        self._warm = dict(counts)

    def is_placed(self, trial: Any) -> bool:
        """Whether a pending trial has its resources, and waits only for its process to start."""
        actor = self._controller._trial_to_actor.get(trial)
        return actor is not None and self._controller._actor_manager.is_actor_started(actor)

    def withdraw(self, trial: Any) -> None:
        """End a trial that never started. Tune would go on counting it as staged."""
        if trial in self._controller._staged_trials:
            self._controller._unstage_trial_with_resources(trial)
        self._controller._schedule_trial_stop(trial)
        self._controller._live_trials.discard(trial)

    def kill(self, trial: Any, reason: str) -> None:
        """Fail a running trial now, without waiting for Ray to report its actor's death."""
        if actor := actor_of(trial):
            ray.kill(actor)
        self._controller._process_trial_failure(trial, RayActorError(error_msg=reason))
