"""Writing a torch module as one ONNX file, and proving that the file computes the same thing."""

import inspect
import logging
import os
import warnings
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Any

import numpy as np
import torch
from numpy.typing import ArrayLike

from seedrace.errors import SeedraceError

TOLERANCE = 1e-4
OPSET = 18
"""As rsl_rl writes it. A robot's older ONNX Runtime may refuse torch's default, which is newer."""


def export_onnx(
    module: torch.nn.Module, inputs: Mapping[str, torch.Tensor], output: str, path: Path
) -> dict[str, Any]:
    """Export `module(*inputs.values())` with a free batch size, and describe the file.

    The module and the inputs are on the CPU, and the inputs have a batch of at least 2.
    """
    arguments = tuple(inputs.values())
    batched = tuple({0: "batch"} for _ in arguments)
    logging.getLogger("torch.onnx").setLevel(logging.ERROR)
    with warnings.catch_warnings(action="ignore"):
        program = torch.onnx.export(
            module.eval(),
            arguments,
            input_names=list(inputs),
            output_names=[output],
            dynamic_shapes=(batched,) if inspect.getfullargspec(module.forward).varargs else batched,
            opset_version=OPSET,
            verbose=False,
        )
    assert program is not None
    for node in program.model.graph.all_nodes():
        node.metadata_props.clear()  # Stack traces, with the paths of this machine.
    program.save(path, external_data=False)
    with torch.no_grad():
        expected = module(*arguments).numpy()
    session = open_onnx(path)
    (actual,) = session.run(None, {item.name: inputs[item.name].numpy() for item in session.get_inputs()})
    return {
        "file": path.name,
        "inputs": {item.name: ["batch", *item.shape[1:]] for item in session.get_inputs()},
        "outputs": {output: ["batch", *expected.shape[1:]]},
        "onnxruntime_difference": checked_difference(actual, expected, path),
    }


def open_onnx(path: Path) -> Any:
    """An ONNX Runtime session on the CPU."""
    os.environ.setdefault("ORT_DISABLE_TELEMETRY", "1")
    import onnxruntime

    onnxruntime.disable_telemetry_events()
    return onnxruntime.InferenceSession(path, providers=["CPUExecutionProvider"])


def checked_difference(actual: ArrayLike, expected: ArrayLike, path: Path) -> float:
    """The most by which the file's outputs differ from the policy's. Raises if that is beyond rounding."""
    actual, expected = np.asarray(actual), np.asarray(expected)
    difference = float(np.abs(actual - expected).max())
    if not np.allclose(actual, expected, rtol=TOLERANCE, atol=TOLERANCE):
        raise SeedraceError(
            f"{path.name} differs from the policy by {difference:.2g}, so it is not exported."
        )
    return difference


def spans(sizes: Iterable[tuple[str, int]]) -> list[dict[str, Any]]:
    """Where each named part lies in a vector that joins them in this order."""
    listed, start = [], 0
    for name, size in sizes:
        listed.append({"name": name, "start": start, "size": int(size)})
        start += int(size)
    return listed
