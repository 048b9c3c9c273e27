"""The path of a report: choice of commit, retrieval, ranking and mapping to the head."""
