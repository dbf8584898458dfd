"""Connecting to Ray, and what a cluster has to offer."""
