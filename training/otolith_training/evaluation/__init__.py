"""How good a model is: scoring of segment tables, metrics and their display."""
