"""Formats result tables as Markdown or JSON."""

import json
from collections.abc import Sequence

from localizer.cli.output import escape_for_terminal
from localizer.evaluation.summary import ResultRow, ResultTable
from localizer.replay.metrics import Estimate


def format_markdown_tables(tables: Sequence[ResultTable]) -> str:
    return "\n\n".join(map(_format_table, tables))


def format_json_tables(tables: Sequence[ResultTable]) -> str:
    def convert_row(row: ResultRow) -> dict[str, object]:
        return {key: v._asdict() if isinstance(v, Estimate) else v for key, v in row.items()}

    return json.dumps(
        {t.title: {label: convert_row(row) for label, row in t.rows.items()} for t in tables}
    )


def _format_table(table: ResultTable) -> str:
    columns = max(table.rows.values(), key=len)
    sign = "+" if table.is_difference else ""

    def format_cell(cell: Estimate | float | None) -> str:
        if isinstance(cell, Estimate):
            return f"{format_cell(cell.value)} ({format_cell(cell.low)}, {format_cell(cell.high)})"
        if isinstance(cell, float):
            return f"{cell:{sign}.3f}".replace("0.", ".")
        return "" if cell is None else str(cell)

    lines = [[table.title, *columns]]
    for label, row in table.rows.items():
        name = escape_for_terminal(label, "utf-8").replace("|", r"\|")
        lines.append([name, *(format_cell(row.get(column)) for column in columns)])
    widths = [max(3, *map(len, column)) for column in zip(*lines, strict=True)]
    lines.insert(1, ["-" * width for width in widths])
    return "\n".join(
        f"| {' | '.join(map(str.ljust, line, widths, strict=True))} |" for line in lines
    )
