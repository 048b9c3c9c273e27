"""The bot, the context of one repository, and their engines and caches."""
