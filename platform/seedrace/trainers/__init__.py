"""The trainer interface and the built-in trainers. Nothing here knows of Ray or MLflow."""
