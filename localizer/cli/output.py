"""Prints a localization result as tables."""

from collections.abc import Sequence
from dataclasses import dataclass

from rich.console import Console
from rich.table import Table
from rich.text import Text

from localizer.core.results import Head, Localization, MethodSuggestion, Place

_MAX_SUSPECTS = 5
_UNBOUNDED_WIDTH = 10_000  # A wrapped `path:line` could not be clicked or searched for.


@dataclass
class _Row:
    score: float
    label: str
    notes: list[str]


def print_tables(result: Localization, top: int, work_tree: Head | None = None) -> None:
    """Print the first `top` files and methods, with their line numbers in `work_tree`."""
    console = Console(width=_UNBOUNDED_WIDTH, highlight=False)
    _print_status(console, result)
    locations = work_tree.methods if work_tree else result.methods
    lines = {method.path: method.start_line for method in reversed(locations) if method}
    files = [_Row(f.score, f"{f.path}:{lines.get(f.path, 1)}", [*f.reasons]) for f in result.files]
    methods = [_Row(m.score, _format_location(m), [*m.reasons]) for m in result.methods]
    for row, suggestion in zip(methods, result.methods, strict=True):
        row.notes += [f"see line {suggestion.line}"] if suggestion.line else []
    if work_tree:
        for row, label in zip(files + methods, _list_labels(work_tree), strict=True):
            if not label:
                row.notes.append("not in the work tree")
        for row, method in zip(methods, work_tree.methods, strict=True):
            if method and _format_location(method) != row.label:
                row.notes.append(f"moved by uncommitted edits; at HEAD: {row.label}")
                row.label = _format_location(method)
    if result.head:
        for row, label in zip(files + methods, _list_labels(result.head), strict=True):
            row.notes.append(f"at HEAD: {label}" if label else "gone at HEAD")
    _print_table(console, "File", files[:top])
    if methods:
        _print_table(console, "Method", methods[:top])
    _print_commits(console, result)


def _print_commits(console: Console, result: Localization) -> None:
    if result.is_regression and (commits := result.suspect_commits[:_MAX_SUSPECTS]):
        rows = [_Row(c.score, f"{c.commit[:12]}  {c.subject}", [*c.reasons]) for c in commits]
        _print_table(console, "Suspect commit", rows)
    if fix := result.already_fixed:
        release = f"first released in {fix.release}" if fix.release else "not released yet"
        row = _Row(fix.score, f"{fix.commit[:12]}  {fix.subject}", [release])
        _print_table(console, "Possibly fixed by", [row])


def _print_status(console: Console, result: Localization) -> None:
    reason = escape_for_terminal(result.commit_reason, console.encoding)
    status = f"embeddings {result.embeddings}, confidence {result.confidence:.2f}"
    console.print(Text(f"Commit {result.commit[:12]} ({reason}), {status}", "dim"))
    if result.llm or result.llm_failure:
        order = f"{'Reranked' if result.llm else 'Local ranking'}: {result.reranker_reason}."
        order = escape_for_terminal(order, console.encoding)
        console.print(Text(order, "dim" if result.llm else "yellow"))
    if not result.answered:
        notice = "The confidence is too low for an answer; these are guesses."
        if not result.is_defect:
            notice = "The report reads like a request or a question; this is the closest code."
        console.print(notice, style="yellow")


def _list_labels(head: Head) -> list[str | None]:
    return [*head.files, *(_format_location(method) if method else None for method in head.methods)]


def _format_location(method: MethodSuggestion | Place) -> str:
    return f"{method.path}:{method.start_line}  {method.name}"


def _print_table(console: Console, heading: str, rows: Sequence[_Row]) -> None:
    table = Table("#", "Score", heading, box=None, pad_edge=False)
    for rank, row in enumerate(rows, 1):
        cell = Text(escape_for_terminal(row.label, console.encoding), "bold")
        for note in row.notes:
            cell.append(f"\n  {escape_for_terminal(note, console.encoding)}", "not bold dim")
        table.add_row(str(rank), f"{row.score:.2f}", cell)
    console.print()
    for line in console.render_lines(table, pad=False):  # Strips the cells' trailing spaces.
        text = Text.assemble(*((segment.text, segment.style or "") for segment in line))
        text.rstrip()
        console.print(text)


def escape_for_terminal(text: str, encoding: str) -> str:
    """Escape control characters, and characters that `encoding` cannot represent."""
    escaped = "".join(c if c.isprintable() else ascii(c)[1:-1] for c in text)
    return escaped.encode(encoding, "backslashreplace").decode(encoding)
