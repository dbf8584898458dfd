"""MLflow, as a view that can always be rebuilt from the sweep folder."""
