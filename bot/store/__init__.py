"""The database: tables, queries, worker heartbeats, migrations and backups."""
