"""Ascend."""
