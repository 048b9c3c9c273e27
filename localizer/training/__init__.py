"""Labeled examples and their cache, the trainers, promotion and model storage."""
