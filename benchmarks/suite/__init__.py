"""The rows of `make bench`, in one module for each area.

Every side runs in a process of its own, and imports its libraries inside its function, so that its peak
memory holds nothing that only another side needs.
"""
