"""Readers for what `compare` is given. Each returns `Runs`."""
