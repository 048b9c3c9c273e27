"""Settings, errors, logging, the clock and Markdown escaping."""
