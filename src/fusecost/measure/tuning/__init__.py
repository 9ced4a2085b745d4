"""Measures a model's proposals on the user's own machine; see docs/tuning.md."""
