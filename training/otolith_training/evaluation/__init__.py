"""How good a model is: metrics, scoring of segment tables, and the comparison of systems."""
