"""Reads timings, fits a model to them, and measures it."""
