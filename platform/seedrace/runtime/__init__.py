"""Runs a race on Ray. docs/architecture.md shows how the parts talk to each other."""
