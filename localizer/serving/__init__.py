"""Keeps the engine loaded between reports, for the command and for coding agents."""
