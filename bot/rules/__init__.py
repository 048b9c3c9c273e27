"""Pure rules: `localizer.yml`, the commands in a comment, and triage by labels and text."""
