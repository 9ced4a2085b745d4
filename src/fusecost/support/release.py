"""Every plan states the release, and asking `importlib.metadata` would add a tenth to the time of a small one."""

RELEASE = "0.1.0"
