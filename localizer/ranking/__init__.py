"""Ranks retrieved files and methods: the weighted sum, shortlist, reranker and gate."""
