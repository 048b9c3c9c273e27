"""The jobs: comments, commands, feedback, maintenance and nightly training."""
