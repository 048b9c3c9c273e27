"""Collects the code and the evidence that the language model's prompt shows."""

import re
from collections import defaultdict

from localizer.core.results import Localization
from localizer.git.objects import ObjectStore
from localizer.index.embedded_code import extract_cells
from localizer.index.file_kinds import is_notebook
from localizer.index.languages import MAX_SOURCE_BYTES
from localizer.llm.prompt import MAX_FILES, CodeContext
from localizer.signals.context import QueryContext

_MAX_CITED_FRAMES = 30
_LINE = re.compile(rb"^.*$", re.MULTILINE)


def load_code_context(
    context: QueryContext, ranking: Localization, objects: ObjectStore
) -> CodeContext:
    snapshot, query = context.snapshot, context.queries.full_text
    paths = [file.path for file in ranking.files[:MAX_FILES]]
    texts = objects.read_texts(ranking.commit, paths, MAX_SOURCE_BYTES)
    weights = query.weights * snapshot.content.compute_term_idf(query)
    return CodeContext(
        {path: _split_code_lines(path, text) for path, text in texts.items()},
        dict(zip(query.terms.tolist(), weights.tolist(), strict=True)),
        find_cited_lines(context),
    )


def _split_code_lines(path: str, text: str) -> list[str]:
    """Blank a notebook's saved outputs, which can hold data and secrets."""
    if not is_notebook(path):
        return text.split("\n")
    code = extract_cells(source := text.encode()).replace(b"\n", b" ")
    return [code[slice(*line.span())].decode(errors="replace") for line in _LINE.finditer(source)]


def find_cited_lines(context: QueryContext) -> dict[str, set[int]]:
    """Return the lines of the report's frames and messages, by path."""
    paths, cited_lines = context.snapshot.paths, defaultdict[str, set[int]](set)
    for frame_hit in context.frame_hits[:_MAX_CITED_FRAMES]:
        cited_lines[paths[frame_hit.file]].add(frame_hit.frame.line or 0)
    for hit in context.message_hits:
        cited_lines[paths[hit.file]].add(hit.line)
    return cited_lines
