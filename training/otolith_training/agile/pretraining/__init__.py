"""Training the built-in embedder's network on simulated sounds. Only this needs PyTorch."""
