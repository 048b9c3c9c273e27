"""Job definitions, retries, and the DBOS and in-memory queues."""
