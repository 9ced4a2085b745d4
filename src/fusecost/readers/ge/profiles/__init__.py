"""What only Ascend's profiler writes."""
