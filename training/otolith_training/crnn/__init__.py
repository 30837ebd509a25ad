"""The CRNN systems, their training and their export."""
