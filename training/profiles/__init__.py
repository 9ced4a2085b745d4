"""Timings from other people's profilers; see docs/existing-timings.md."""
