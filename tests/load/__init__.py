"""Load tests, which pytest does not collect. docs/speed.md has their commands."""
