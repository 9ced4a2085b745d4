"""Candidates that are partitions of the whole graph. They share most of their groups, which are looked at only once."""
