"""Stack trace parsing. Each runtime's module has a `find_spans(text)` function.

No pattern is anchored to the start of a line, so quote markers, log prefixes and missing line
breaks are tolerated. Every repetition that can be entered twice is bounded, for linear time.
"""
