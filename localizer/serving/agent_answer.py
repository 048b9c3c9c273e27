"""Formats a result for a coding agent, within a number of characters."""

from collections.abc import Iterable, Mapping, Sequence
from itertools import accumulate

from localizer.core.results import NO_EVIDENCE, Localization, MethodSuggestion, Place
from localizer.serving.query import Answer

_MAX_SUSPECTS = 3
_OUTLINE_FRACTION = 0.6  # Of the size. Code gets the rest.
_MAX_LINE_LENGTH = 200
_FILES, _FUNCTIONS, _COMMITS = "Files", "Functions", "Suspect commits, if this is a regression"


def format_answer(answer: Answer, texts: Mapping[str, str], max_characters: int) -> str:
    """`texts` has the methods' files, in the state that `answer.work_tree` describes."""
    result, work_tree = answer
    if not result.confidence:
        return "Nothing in the report occurs in the code. Add names, messages or a stack trace."
    places = work_tree.methods if work_tree else [method.place for method in result.methods]
    functions = {
        _format_function(method, place): (method, place)
        for method, place in zip(result.methods, places, strict=True)
        if place and method.reasons != NO_EVIDENCE
    }
    paths = work_tree.files if work_tree else [file.path for file in result.files]
    files = [
        f"{path} ({file.probability:.0%}): {'; '.join(file.reasons)}"
        for file, path in zip(result.files, paths, strict=True)
        if path and file.probability
    ]
    commits = [
        f"{commit.commit[:12]} {commit.subject} ({commit.score:.0%}): {'; '.join(commit.reasons)}"
        for commit in result.suspect_commits[:_MAX_SUSPECTS]
    ]
    header = _format_header(result)
    rows = {_FUNCTIONS: list(functions), _FILES: files, _COMMITS: commits}
    rows = _select_rows(rows, int(max_characters * _OUTLINE_FRACTION) - len(header))
    remaining = max_characters - len(_join_sections(header, rows))
    for index, row in enumerate(rows[_FUNCTIONS]):
        method, place = functions[row]
        size = remaining if index == len(rows[_FUNCTIONS]) - 1 else remaining // 2
        code = _format_code(texts.get(place.path, ""), method, place, size)
        rows[_FUNCTIONS][index], remaining = row + code, remaining - len(code)
    return _join_sections(header, rows)


def _format_function(method: MethodSuggestion, place: Place) -> str:
    location = f"{place.path}:{place.start_line}-{place.end_line}"
    return f"{location} {place.name}: {'; '.join(method.reasons)}"


def _format_header(result: Localization) -> str:
    header = f"Commit {result.commit[:12]}, confidence {result.confidence:.2f}."
    header += "" if result.answered else " That is low, so these are guesses."
    if fix := result.already_fixed:
        header += f"\nPossibly fixed later by {fix.commit[:12]} {fix.subject}"
    return header


def _select_rows(rows: Mapping[str, Sequence[str]], size: int) -> dict[str, list[str]]:
    """Take each section's first row, then each one's second, and so on, while they fit."""
    order = sorted(
        (rank, index, heading, row)
        for index, (heading, section) in enumerate(rows.items())
        for rank, row in enumerate(section)
    )
    sizes = (len(row) + 1 + (0 if rank else len(heading) + 3) for rank, _, heading, row in order)
    selected = order[: _count_fitting(sizes, size)]
    return {heading: [row for _, _, h, row in selected if h == heading] for heading in rows}


def _format_code(text: str, method: MethodSuggestion, place: Place, size: int) -> str:
    """Return the numbered lines that are nearest to the signature or to a matching line."""
    lines = text.split("\n")[place.start_line - 1 : place.end_line]
    offsets = [method.line] if method.line else method.matching_lines
    anchors = [0, *(number - method.start_line for number in offsets)]
    order = sorted(range(len(lines)), key=lambda i: min(abs(i - anchor) for anchor in anchors))
    rows = [f"\n  {place.start_line + i} {lines[i][:_MAX_LINE_LENGTH]}".rstrip() for i in order]
    count = _count_fitting(map(len, rows), size)
    return "".join(row for _, row in sorted(zip(order[:count], rows, strict=False)))


def _count_fitting(sizes: Iterable[int], limit: int) -> int:
    return sum(total <= limit for total in accumulate(sizes))


def _join_sections(header: str, rows: Mapping[str, Sequence[str]]) -> str:
    sections = ("\n".join([f"{heading}:", *rows[heading]]) for heading in rows if rows[heading])
    return "\n\n".join([header, *sections])
