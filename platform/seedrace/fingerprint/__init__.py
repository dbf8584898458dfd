"""Which version of the user's own code a sweep trains, so that two versions are never ranked as one."""
