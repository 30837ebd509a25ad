"""Commands that parse, call and present. Each module imports its heavy libraries only when it is run."""
