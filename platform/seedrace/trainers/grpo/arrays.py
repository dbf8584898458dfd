"""Reading .npz files, which hold episodes end to end."""

import zipfile
import zlib
from pathlib import Path

import numpy as np

from seedrace.errors import InputError


def read_npz(path: Path) -> dict[str, np.ndarray]:
    """Pickled arrays are refused, as loading one can run code."""
    if not path.is_file():
        raise InputError(f"There is no file {path}.")
    try:
        if not zipfile.is_zipfile(path):
            raise ValueError("it is in another format, or cut short")
        with np.load(path, allow_pickle=False) as file:
            return {name: np.asarray(array) for name, array in file.items()}
    except (OSError, ValueError, EOFError, zipfile.BadZipFile, zlib.error) as error:
        raise InputError(f"Cannot read {path} as plain arrays saved with numpy.savez: {error}") from error


def split_episodes(rows: np.ndarray, offsets: np.ndarray, path: Path) -> list[np.ndarray]:
    """Episode i is `rows[offsets[i]:offsets[i + 1]]`."""
    usable = offsets.ndim == 1 and len(offsets) > 1 and np.issubdtype(offsets.dtype, np.integer)
    if not (usable and offsets[0] == 0 and offsets[-1] == len(rows) and (offsets[1:] > offsets[:-1]).all()):
        raise InputError(f"In {path}, `offsets` must be whole numbers that rise from 0 to {len(rows)}.")
    return np.split(rows, offsets[1:-1].astype(int))
