"""Training the built-in embedder's network on simulated sounds. It needs PyTorch; using the result does not."""
