"""The processes: the receiver, the workers with their job handlers, and the supervisor."""
