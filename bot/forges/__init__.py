"""The forge interface, and its implementations for GitHub and GitLab."""
