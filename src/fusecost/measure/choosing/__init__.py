"""Chooses what to time: `sources` and `own_plan` offer candidates, which a model or a committee ranks."""
