"""Accuracy and speed measurements. docs/accuracy.md and docs/speed.md have the commands."""
