"""Timings from other people's profilers; see docs/ascend.md."""
