"""The optional last stage: the owner's language model reorders the first candidates."""
