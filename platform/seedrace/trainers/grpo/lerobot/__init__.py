"""LeRobot's ACT checkpoints and datasets, read and written without importing LeRobot."""
