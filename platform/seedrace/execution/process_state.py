"""What one run may change in its process, and the next must not inherit."""

import os
import signal
import sys
import threading
import warnings
from collections.abc import Iterator
from contextlib import contextmanager, redirect_stderr, redirect_stdout, suppress
from pathlib import Path
from typing import Any
from unittest.mock import patch

import numpy as np
from threadpoolctl import threadpool_limits

from seedrace.offline import set_variables


@contextmanager
def restored(*, directory: bool = True) -> Iterator[None]:
    """Puts back the directory, the environment, the streams, signal handlers and numerical settings."""
    umask, torch_settings = os.umask(0o22), _torch_settings()
    os.umask(umask)
    on_main_thread = threading.current_thread() is threading.main_thread()
    handlers = {number: signal.getsignal(number) for number in signal.valid_signals() if on_main_thread}
    errors, environment, here = np.geterr(), dict(os.environ), os.open(".", os.O_RDONLY)
    try:
        with (
            patch.object(sys, "argv", list(sys.argv)),
            redirect_stdout(sys.stdout),
            redirect_stderr(sys.stderr),
            warnings.catch_warnings(),
        ):
            yield
    finally:
        if directory:
            os.fchdir(here)
        os.close(here)
        changed = {name for name, _ in environment.items() ^ os.environ.items()}
        set_variables({name: environment.get(name) for name in changed})
        os.umask(umask)
        np.seterr(**errors)
        for number, handler in handlers.items():
            if handler is not None and signal.getsignal(number) != handler:
                signal.signal(number, handler)
        _set_torch(torch_settings)


def _torch_settings() -> dict[str, Any]:
    """Empty before torch is loaded, which stands for its defaults."""
    if not (torch := sys.modules.get("torch")):
        return {}
    return {
        "dtype": torch.get_default_dtype(),
        "device": torch.get_default_device(),
        "grad": torch.is_grad_enabled(),
        "anomaly": torch.is_anomaly_enabled(),
        "deterministic": torch.are_deterministic_algorithms_enabled(),
        "matmul": torch.backends.cuda.matmul.fp32_precision,
        "benchmark": torch.backends.cudnn.benchmark,
    }


def _set_torch(before: dict[str, Any]) -> None:
    if not (torch := sys.modules.get("torch")):
        return
    wanted = {"dtype": torch.float32, "device": torch.device("cpu"), "grad": True, "matmul": "none"}
    wanted |= dict.fromkeys(("anomaly", "deterministic", "benchmark"), False) | before
    setters = {
        "dtype": torch.set_default_dtype,
        "device": torch.set_default_device,
        "grad": torch.set_grad_enabled,
        "anomaly": torch.set_anomaly_enabled,
        "deterministic": torch.use_deterministic_algorithms,
        "matmul": lambda value: torch.set_float32_matmul_precision("high" if value == "tf32" else "highest"),
        "benchmark": lambda value: setattr(torch.backends.cudnn, "benchmark", value),
    }
    for name, value in _torch_settings().items():
        if value != wanted[name]:
            setters[name](wanted[name])


def limit_threads(count: int) -> None:
    """Reaches only the libraries that are loaded; later ones follow Ray's OMP_NUM_THREADS."""
    threadpool_limits(count)
    if torch := sys.modules.get("torch"):
        torch.set_num_threads(count)


@contextmanager
def output_to(log: Path) -> Iterator[None]:
    """By file descriptor, which catches what simulators print from C too."""
    before = {descriptor: os.dup(descriptor) for descriptor in (1, 2)}
    with log.open("ab") as file:
        for descriptor in before:
            os.dup2(file.fileno(), descriptor)
    try:
        yield
    finally:
        with suppress(OSError, ValueError):
            sys.stdout.flush()
            sys.stderr.flush()
        for descriptor, original in before.items():
            os.dup2(original, descriptor)
            os.close(original)
