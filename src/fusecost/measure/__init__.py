"""Chooses candidates, has a compiler time them on this machine or on a Ray cluster, and writes a data set."""
