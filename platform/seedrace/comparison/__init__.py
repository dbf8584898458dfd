"""`seedrace compare`: reading runs that were made elsewhere, and grouping them into configs."""
