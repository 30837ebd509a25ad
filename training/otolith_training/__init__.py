"""Offline work: data, training, export and evaluation."""
