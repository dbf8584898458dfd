"""The race and the verdict, with no I/O. In this package a higher score is always better."""
