"""The sweep folder, which is the whole record of a sweep. docs/formats.md describes it."""
