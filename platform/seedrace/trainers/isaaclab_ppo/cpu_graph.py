"""Replaying MuJoCo Warp's step from a graph on a CPU, as Isaac Lab does only on a GPU.

A step launches some 150 kernels, and with a few hundred environments Python takes longer to launch them
than they take to run. The graph runs the same kernels on the same arrays, so the results are identical.
"""

from typing import Any


def use_for_current_solver(sim_cfg: Any) -> None:
    """Call it once an environment is built. The physics' own `use_cuda_graph: false` switches it off."""
    if sim_cfg.device != "cpu" or not getattr(sim_cfg.physics, "use_cuda_graph", False):
        return
    import warp
    from isaaclab_newton.physics import NewtonManager
    from newton.solvers import SolverMuJoCo

    solver = NewtonManager._solver
    if not isinstance(solver, SolverMuJoCo):
        return
    launch_kernels = solver._mujoco_warp_step

    def step_and_record() -> None:
        launch_kernels()  # Kernels must be loaded before a capture, which records them without running them.
        with warp.ScopedCapture() as capture:
            launch_kernels()
        solver._mujoco_warp_step = lambda: warp.capture_launch(capture.graph)

    solver._mujoco_warp_step = step_and_record
