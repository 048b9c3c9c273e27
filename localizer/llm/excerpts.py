"""Estimates token counts, and shortens a report or a function to a number of tokens."""

import re
from collections.abc import Collection, Mapping, Sequence
from itertools import accumulate

from localizer.core.terms import encode_utf8, extract_word_terms, split_tokens

# The server's tokenizer is unknown. This pattern splits like byte-pair encodings of code do.
_TOKEN = re.compile(r" ?[A-Z]?[a-z]{1,8}| ?[A-Z]{1,3}|\s{2,16}| ?[!-/:-@\[-`{-~]{1,2}|.", re.DOTALL)
_COMMENT = re.compile(  # Docstrings, and comments that start a line.
    r"""^[ \t]*+(?:r?(\"{3}|'{3})(?s:.*?)(?:\1|\Z)|/\*(?s:.*?)(?:\*/|\Z)|(?://|#(?!\w)|-- ).*)""",
    re.MULTILINE,
)
_MAX_LINE_LENGTH, _MAX_LINES = 160, 2000
_MAX_CHARACTERS_PER_TOKEN = 16
_COMMENT_WEIGHT = 0.12  # A comment shares many words with any report.
_REPEAT_WEIGHT = 0.4  # Multiplies a term's weight each time that a selected line has it.
_NEIGHBOR_WEIGHT = 0.35
_MIN_LINE_SCORE = 1.0  # So a line of code outranks a comment that matches only common words.


def count_tokens(text: str) -> int:
    return len(_TOKEN.findall(text))


def truncate_middle(text: str, max_tokens: int) -> str:
    """Keep both ends of `text`: a trace, and so the error, is often at the end."""
    window = max_tokens * _MAX_CHARACTERS_PER_TOKEN
    tokens = _TOKEN.findall(text if len(text) <= 2 * window else text[:window] + text[-window:])
    if len(tokens) <= max_tokens:
        return text
    tail_count = max_tokens // 3
    head, tail = tokens[: max(0, max_tokens - tail_count - 5)], tokens[len(tokens) - tail_count :]
    return "".join([*head, "\n[...]\n", *tail])


def format_excerpt(
    lines: Sequence[str],
    first_line: int,
    term_weights: Mapping[int, float],
    cited_lines: Collection[int],
    max_tokens: int,
) -> str:
    """Return the first of `lines` and those that match the report best, with their numbers."""
    numbered = enumerate(lines[:_MAX_LINES], first_line)
    texts = {number: line.rstrip() for number, line in numbered if line.strip()}
    indentation = min((len(text) - len(text.lstrip()) for text in texts.values()), default=0)
    rows = {n: f"{n} {text[indentation:][:_MAX_LINE_LENGTH]}\n" for n, text in texts.items()}
    comment_lines = _find_comment_lines(lines, first_line)
    order = _rank_lines(rows, term_weights, cited_lines, comment_lines, max_tokens // 4)
    totals = accumulate(count_tokens(rows[number]) for number in order)
    selected = [number for number, total in zip(order, totals, strict=True) if total <= max_tokens]
    return "".join(rows[number] for number in sorted(selected))


def select_matching_lines(
    lines: Sequence[str],
    first_line: int,
    term_weights: Mapping[int, float],
    cited_lines: Collection[int],
    count: int,
) -> list[int]:
    """Return the numbers of up to `count` lines of code, after the first, that match best."""
    comment_lines, scores = _find_comment_lines(lines, first_line), {}
    for number, line in enumerate(lines[1:_MAX_LINES], first_line + 1):
        if number not in comment_lines and len(line) <= _MAX_LINE_LENGTH:
            scores[number] = sum(term_weights.get(term, 0) for term in _extract_terms(line))
    min_score = max(scores.values(), default=0) / 2
    matches = [number for number in scores if scores[number] > min_score or number in cited_lines]
    return sorted(sorted(matches, key=lambda n: (n not in cited_lines, -scores[n]))[:count])


def _find_comment_lines(lines: Sequence[str], first_line: int) -> set[int]:
    code = _COMMENT.sub(lambda match: "\n" * match[0].count("\n"), "\n".join(lines[:_MAX_LINES]))
    return {number for number, line in enumerate(code.split("\n"), first_line) if not line}


def _extract_terms(line: str) -> set[int]:
    tokens = split_tokens(encode_utf8(line))
    return {term for token in tokens for _, term in extract_word_terms(token)}


def _rank_lines(
    rows: Mapping[int, str],
    term_weights: Mapping[int, float],
    cited: Collection[int],
    comments: Collection[int],
    count: int,
) -> list[int]:
    """Select `count` line numbers greedily, for terms that earlier lines lack and for context."""
    terms = {number: term_weights.keys() & _extract_terms(row) for number, row in rows.items()}
    weights = {term: term_weights[term] for line_terms in terms.values() for term in line_terms}
    context = dict.fromkeys(rows, _MIN_LINE_SCORE)  # Of the lines that are not selected yet.

    def score_line(number: int) -> float:
        score = context[number] + sum(weights[term] for term in terms[number])
        return score * _COMMENT_WEIGHT if number in comments else score

    required, order = [n for i, n in enumerate(rows) if not i or n in cited], list[int]()
    while context and len(order) < count:
        number = required.pop(0) if required else max(context, key=score_line)
        for neighbor in context.keys() & {number - 1, number + 1} if order else ():
            context[neighbor] += _NEIGHBOR_WEIGHT * score_line(number)
        for term in terms[number]:
            weights[term] *= _REPEAT_WEIGHT
        del context[number]
        order.append(number)
    return order
