"""Trainers in your own Ray code: `trainable` for a Tuner, `train_loop` for a TorchTrainer.

docs/tune.md is the guide. A race runs on the same classes.
"""

from seedrace.tune.loop import train_loop
from seedrace.tune.trainables import trainable

__all__ = ["train_loop", "trainable"]
