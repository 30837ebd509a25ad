"""Otolith tells marine scientists what is in their hydrophone recordings."""
