"""PyTorch's Inductor."""
