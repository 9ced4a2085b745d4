"""What a prediction is for: a compiler, and a device."""
