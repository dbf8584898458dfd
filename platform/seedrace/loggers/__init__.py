"""One reader for each logger's files. `compare` and `command:` both use them, and none writes."""
