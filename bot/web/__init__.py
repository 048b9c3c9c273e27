"""The maintainers' pages. In the service, no view loads a model or reads a clone."""
