"""Lexical, dense and history indexes over the files and functions of a commit."""
