"""Time, memory and disk usage, compared with peer tools."""
