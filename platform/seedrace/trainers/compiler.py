"""Whether `torch.compile` can build for a GPU on this machine. It does not import torch."""

import os
import shutil
import subprocess
import sysconfig


def compiler_problem() -> str | None:
    """What is missing and how to get it, or None. Triton compiles C against Python's headers on first use."""
    compiler = os.environ.get("CC") or shutil.which("gcc") or shutil.which("clang")
    if compiler is None:
        return "There is no C compiler. Install one, such as with `apt-get install gcc`, or name one in CC."
    command = [compiler, "-fsyntax-only", "-I", sysconfig.get_path("include"), "-x", "c", "-"]
    try:
        trial = subprocess.run(command, input="#include <Python.h>", capture_output=True, text=True)
    except OSError as error:
        return f"The C compiler {compiler} cannot be run ({error.strerror}). Correct or unset CC."
    if trial.returncode:
        reason = trial.stderr.strip().partition("\n")[0]
        return (
            f"{compiler} cannot compile against Python.h ({reason}). Install the headers, "
            f"such as with `apt-get install python{sysconfig.get_python_version()}-dev`."
        )
    return None
