"""Read-only access to git repositories, and mirrors of remote ones."""
