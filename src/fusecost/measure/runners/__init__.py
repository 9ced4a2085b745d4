"""Profiles any compiler through a program of its user's, which builds and times the candidates that it is sent."""
