"""What the command line calls, and the Python API exports."""
