"""GitHub and GitHub Enterprise Server. Imports nothing, so the receiver never loads PyGithub."""
