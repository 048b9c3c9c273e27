"""Parses a report's text into normalized passages, stack frames and mentions."""
