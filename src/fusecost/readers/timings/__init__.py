"""Reads the tables and profiles that other tools write; see docs/existing-timings.md."""
