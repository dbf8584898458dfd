"""Using what a sweep trained: `eval`, `play`, `export` and `leader`."""
