"""The `localizer-bot` command."""
