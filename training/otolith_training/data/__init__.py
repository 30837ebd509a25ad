"""Annotations, segment tables, curation and simulation."""
