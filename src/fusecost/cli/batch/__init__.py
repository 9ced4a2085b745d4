"""Scores files of candidates, on all cores or on a cluster."""
