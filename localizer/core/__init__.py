"""The lowest layer: errors, result types, settings, storage, arrays and text processing."""
