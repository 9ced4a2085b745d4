"""What a profile shows of Inductor."""
