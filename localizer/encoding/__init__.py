"""Converts text to embedding vectors."""
