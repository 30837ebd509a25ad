"""A front end as ONNX nodes, made by running its own NumPy code on an array that records each step.

All but `inputs` needs the `gpu` extra.
"""

PREFIX = "otolith.frontend/"  # keeps its names apart from the network's
