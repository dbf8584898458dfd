"""A sweep's `command` as a trainer: any script, run unchanged, whose logs are read as it goes."""
