"""Trains a low-rank adapter that tunes the encoder to issue reports."""
