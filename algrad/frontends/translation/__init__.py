"""What the translations of PyTorch and of JAX share."""
