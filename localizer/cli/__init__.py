"""The `localizer` command."""
