"""Matches a report's frames, paths, symbols and literals to a commit's files and definitions."""
