"""The bot: a service that comments on new issues."""
