"""Access to the signals' scores, which the public API does not expose."""


def retrieve_candidates(engine, title, body="", extra_signals=()):
    """Return the `Retrieval` of the `Localizer` `engine` for a report at HEAD."""
    pipeline = engine._pipeline
    return pipeline.retrieve(pipeline.create_request(title, body, "HEAD"), extra_signals)
