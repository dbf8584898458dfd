"""A live race with no Ray: what the driver decides, and what a worker does with a run."""
