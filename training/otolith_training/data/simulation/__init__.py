"""Seeded underwater sounds and scenes at 96 kHz, with exact labels."""
