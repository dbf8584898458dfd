"""Checking, running, extending, growing and stopping a sweep."""
