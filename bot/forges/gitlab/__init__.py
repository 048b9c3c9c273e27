"""GitLab.com and self-managed GitLab. Imports nothing, so the receiver loads only `webhook`."""
