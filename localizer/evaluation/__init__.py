"""Data set runs, ablations and their result tables."""
