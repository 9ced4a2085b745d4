"""The torch.compile backend, and the profiler that times candidates with Inductor. Both need the `torch` extra."""
