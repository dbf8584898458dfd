"""Writing a torch module as one ONNX file, and proving that the file computes the same thing."""

import logging
import os
import warnings
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np
import torch

from seedrace.errors import SeedraceError

TOLERANCE = 1e-4


def export_onnx(
    module: torch.nn.Module, inputs: Mapping[str, torch.Tensor], output: str, path: Path
) -> dict[str, Any]:
    """Export `module(*inputs.values())` with a free batch size, and describe the file.

    The module and the inputs are on the CPU, and the inputs have a batch of at least 2.
    """
    os.environ.setdefault("ORT_DISABLE_TELEMETRY", "1")
    import onnxruntime

    arguments = tuple(inputs.values())
    logging.getLogger("torch.onnx").setLevel(logging.ERROR)
    with warnings.catch_warnings(action="ignore"):
        torch.onnx.export(
            module.eval(),
            arguments,
            path,
            input_names=list(inputs),
            output_names=[output],
            dynamic_shapes=tuple({0: "batch"} for _ in arguments),
            external_data=False,
            verbose=False,
        )
    with torch.no_grad():
        expected = module(*arguments).numpy()
    onnxruntime.disable_telemetry_events()
    session = onnxruntime.InferenceSession(path, providers=["CPUExecutionProvider"])
    (actual,) = session.run(None, {item.name: inputs[item.name].numpy() for item in session.get_inputs()})
    difference = float(np.abs(actual - expected).max())
    if not np.allclose(actual, expected, rtol=TOLERANCE, atol=TOLERANCE):
        raise SeedraceError(
            f"{path.name} differs from the policy by {difference:.2g} in ONNX Runtime, so it is not exported."
        )
    return {
        "file": path.name,
        "inputs": {item.name: ["batch", *item.shape[1:]] for item in session.get_inputs()},
        "outputs": {output: ["batch", *expected.shape[1:]]},
        "onnxruntime_difference": difference,
    }
