"""Commands of the `train` extra. Each module imports its heavy libraries only when it is run."""
