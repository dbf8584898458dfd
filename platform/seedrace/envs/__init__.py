"""Simulated tasks for the built-in trainers."""
