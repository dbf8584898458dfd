"""A LeRobot dataset of version 3: frames in Parquet files, with images in them or in videos beside them."""

import io
import re
from collections import defaultdict
from collections.abc import Iterator
from contextlib import closing, contextmanager
from itertools import islice
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
from PIL import Image

from seedrace.envs.batch import Parts, Shape
from seedrace.errors import InputError
from seedrace.trainers.grpo.inputs import FLAT, STATE, Inputs, channels_first_shape, channels_last
from seedrace.trainers.grpo.lerobot.folder import read_json

INFO = "meta/info.json"
ACTION = "action"


class Dataset:
    """Opening one reads only its description."""

    def __init__(self, path: Path, inputs: Inputs, actions: int) -> None:
        self.path, self.inputs = path, inputs
        if not (path / INFO).is_file():
            raise InputError(f"{path} is a folder with no {INFO}. Give a LeRobot dataset, or an .npz file.")
        self.info = read_json(path / INFO)
        if not str(version := self.info.get("codebase_version")).startswith("v3."):
            raise InputError(
                f"{path} is a LeRobot dataset of version {version}, and only v3 works. LeRobot converts "
                "v2.1 with `python -m lerobot.scripts.convert_dataset_v21_to_v30`."
            )
        self.features = {
            name: inputs.recorded_as.get(name, STATE if name == FLAT else name) for name in inputs.shapes
        }
        """The dataset's name for each of the policy's inputs."""
        with self._reading():
            self.fps = float(self.info["fps"])
            self._require(ACTION, (actions,))
            for name, feature in self.features.items():
                self._require(feature, inputs.shapes[name])
            files = sorted((path / "meta/episodes").rglob("*.parquet"))
            rows = [
                row
                for file in files
                for row in pq.read_table(file, columns=_without_statistics(file)).to_pylist()
            ]
            self._episodes = sorted(rows, key=lambda row: row["episode_index"])
            self.lengths: list[int] = [row["length"] for row in self._episodes]
        if not self.lengths:
            raise InputError(f"{path} lists no episodes in meta/episodes. Was finalize() called on it?")

    @contextmanager
    def _reading(self) -> Iterator[None]:
        try:
            yield
        except (OSError, LookupError, TypeError, ValueError, RuntimeError, pa.ArrowException) as error:
            problem = f"{type(error).__name__}: " + str(error).strip().rpartition("\n")[2]
            raise InputError(f"The dataset {self.path} is damaged or incomplete. {problem}") from error

    def _require(self, feature: str, shape: Shape) -> None:
        features = self.info["features"]
        if feature not in features:
            offered = ", ".join(name for name in features if name.startswith("observation"))
            raise InputError(
                f"{self.path} has no feature {feature}. Under `observations`, give the policy's inputs "
                f"the dataset's names: {offered}."
            )
        if channels_first_shape(found := tuple(features[feature]["shape"])) != channels_first_shape(shape):
            raise InputError(f"In {self.path}, {feature} is {list(found)}. This run needs {list(shape)}.")

    def episodes(self) -> Iterator[tuple[Parts, np.ndarray]]:
        """The policy's inputs, with images shaped as the environment's are, and the actions."""
        with self._reading():
            kinds = {feature: self.info["features"][feature]["dtype"] for feature in self.features.values()}
            columns = [
                ACTION,
                "frame_index",
                *(feature for feature, kind in kinds.items() if kind != "video"),
            ]
            holders = self._files_by_episode()
            for episode in self._episodes:
                files = holders[episode["episode_index"]]
                if not files:
                    raise ValueError(f"no file in data/ holds episode {episode['episode_index']}")
                own = [("episode_index", "=", episode["episode_index"])]
                table = pq.read_table(files, columns=columns, filters=own).sort_by("frame_index")
                seen = {}
                for name, feature in self.features.items():
                    if name not in self.inputs.images:
                        seen[name] = _numbers(table, feature)
                        continue
                    frames = (
                        self._video(feature, episode)
                        if kinds[feature] == "video"
                        else _images(table, feature)
                    )
                    seen[name] = (
                        frames if channels_last(self.inputs.shapes[name]) else frames.transpose(0, 3, 1, 2)
                    )
                actions = _numbers(table, ACTION)
                for name, shape in self.inputs.shapes.items():
                    if seen[name].shape != (len(actions), *shape) or len(actions) != episode["length"]:
                        raise ValueError(
                            f"episode {episode['episode_index']} should have {episode['length']} frames of "
                            f"{list(shape)} for {self.features[name]}, and has {list(seen[name].shape)}"
                        )
                yield seen, actions

    def _files_by_episode(self) -> dict[int, list[Path]]:
        """From the files themselves. LeRobot 0.4.0's converter wrote wrong ones into meta/episodes."""
        holders = defaultdict(list)
        every_file = re.sub(r"\{.*?\}", "*", self.info["data_path"])
        for file in sorted(self.path.glob(every_file)):
            for index in pq.read_table(file, columns=["episode_index"])[0].unique().to_pylist():
                holders[index].append(file)
        return holders

    def _video_file(self, feature: str, episode: dict[str, Any]) -> Path:
        place = {key: episode[f"videos/{feature}/{key}"] for key in ("chunk_index", "file_index")}
        file = self.path / self.info["video_path"].format(**place, video_key=feature)
        if not file.is_file():
            raise FileNotFoundError(file)
        return file

    def _video(self, feature: str, episode: dict[str, Any]) -> np.ndarray:
        try:
            import imageio_ffmpeg
        except ImportError:
            raise InputError(
                'Reading a dataset\'s videos needs `pip install ".[video]"` in a clone.'
            ) from None
        file = self._video_file(feature, episode)
        # Half a frame early, so that rounding cannot skip the first.
        start = max(episode[f"videos/{feature}/from_timestamp"] - 0.5 / self.fps, 0)
        wanted = ["-frames:v", str(episode["length"]), "-fps_mode", "passthrough"]
        reader = imageio_ffmpeg.read_frames(
            str(file), input_params=["-ss", f"{start:.6f}"], output_params=wanted
        )
        with closing(reader):
            width, height = next(reader)["size"]
            content = bytearray().join(islice(reader, episode["length"]))
        return np.frombuffer(content, np.uint8).reshape(-1, height, width, 3)


def _without_statistics(file: Path) -> list[str]:
    return [name for name in pq.read_schema(file).names if not name.startswith("stats/")]


def _numbers(table: pa.Table, feature: str) -> np.ndarray:
    values = np.array(table[feature].to_pylist(), np.float32)
    if not np.isfinite(values).all():
        raise ValueError(f"{feature} holds values that are not finite")
    return values[:, None] if values.ndim == 1 else values  # LeRobot stores a vector of one as a number.


def _images(table: pa.Table, feature: str) -> np.ndarray:
    return np.array(
        [np.atleast_3d(Image.open(io.BytesIO(cell["bytes"]))) for cell in table[feature].to_pylist()]
    )
