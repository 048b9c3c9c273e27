"""Signals score the files or methods of a commit for a report. `registry` declares them all."""
