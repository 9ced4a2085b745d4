"""Turns a group of nodes into a row of numbers; see docs/features.md."""
