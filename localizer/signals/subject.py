"""Signals for reports whose fix is not code: a wrong page, and a missing or wrong dependency."""

import re

import numpy as np

from localizer.core.literals import normalize_key
from localizer.core.terms import pack_text
from localizer.index.file_kinds import FileRole, is_changelog
from localizer.signals.context import QueryContext
from localizer.signals.scores import SignalScores

# A title that is about the documentation, unlike "it does not work as the docs say".
_DOCUMENTATION_TITLE = re.compile(
    r"(?i)^\W{0,3}(?:docs?|documentation|readme)\b(?![.-]\w)(?! (?:says?|states?|claims?)\b)"
    r"|\b(?:typos?|misspel\w+|outdated|wrong|incorrect|broken|dead|mistakes?|unclear|missing)\b"
    r"(?:(?! as | per |according).){0,40}\b(?:docs|documentation|readme|tutorial|guide)\b"
    r"|\b(?:docs|documentation|readme|tutorial|guide)\b.{0,30}"
    r"\b(?:typos?|outdated|out of date|wrong|incorrect|unclear)\b"
    r"|文档.{0,12}(?:错|有误|过时)|ドキュメント.{0,12}(?:誤|間違)"
)
_MAX_PAGES = 2
_NAME = r"""['"\u2018]?(?P<name>@?\w[\w/-]{0,100})"""
# By ecosystem: its manifests, and its errors for a dependency that is absent or conflicts.
_ECOSYSTEMS = {
    r"pyproject\.toml|setup\.(?:py|cfg)|requirements\.txt": (
        rf"No module named {_NAME}",
        rf"No matching distribution found for {_NAME}",
        rf"but you(?:'ll)? have {_NAME} \S+ which is incompatible",
    ),
    r"package\.json": (
        rf"(?:Cannot find (?:module|package)|Can't resolve) (?=['\"]){_NAME}",
        rf"\bpeer {_NAME}@\"",
    ),
    r"Gemfile|[\w-]+\.gemspec": (rf"cannot load such file -- {_NAME}",),
    r"Cargo\.toml": (rf"failed to select a version for (?:the requirement )?`{_NAME}",),
    r"go\.mod": (
        rf"(?:no required module provides|missing go\.sum entry for module providing) "
        rf"package {_NAME}",
    ),
    r"DESCRIPTION": (rf"there is no package called {_NAME}",),
    r"Project\.toml": (rf"does not have {_NAME} in its dependencies",),
}
_DEPENDENCY_TITLE = re.compile(
    r"(?i)\b(?:missing|undeclared|unlisted|unpinned|wrong|incorrect|conflicting) "
    r"(?:[\w`'\"@/.-]+ ){0,2}(?:dependency|dependencies)\b"
    r"(?! (?:inject|graph|tree|resol|check|order))"
)
_MAX_MANIFEST_DEPTH = 2


def is_about_documentation(context: QueryContext) -> bool:
    return bool(_DOCUMENTATION_TITLE.search(context.report.title[:300]))


def score_documentation_pages(context: QueryContext) -> SignalScores:
    """If the title blames the documentation, score the pages that match the report best."""
    snapshot, entries = context.snapshot, {}
    if is_about_documentation(context):
        scores = snapshot.content.compute_bm25(context.queries.full_text).scores
        pages = np.flatnonzero((snapshot.roles == FileRole.DOCUMENTATION) & (scores > 0)).tolist()
        pages = [page for page in pages if not is_changelog(snapshot.paths[page])]
        for page in sorted(pages, key=lambda page: -scores[page])[:_MAX_PAGES]:
            entries[page] = (
                float(scores[page] / scores.max()),
                "the report is about the documentation",
            )
    return SignalScores.from_sparse(context.file_count, entries)


def score_manifests(context: QueryContext) -> SignalScores:
    """Score the manifests of the ecosystem in which the report lacks a dependency."""
    report, snapshot = context.report, context.snapshot
    is_blamed = bool(_DEPENDENCY_TITLE.search(report.title[:300]))
    patterns = [
        manifests
        for manifests, errors in _ECOSYSTEMS.items()
        if is_blamed
        or any(
            _is_dependency(m["name"], context) for e in errors for m in re.finditer(e, report.text)
        )
    ]
    manifest = re.compile(rf"(?:[^/]+/){{0,{_MAX_MANIFEST_DEPTH}}}(?:{'|'.join(patterns)})")
    depths = {
        file: path.count("/")
        for file, path in enumerate(snapshot.paths if patterns else ())
        if manifest.fullmatch(path) and snapshot.roles[file] in (FileRole.SOURCE, FileRole.OTHER)
    }
    files = [file for file in depths if depths[file] == min(depths.values())]
    # In a long report, such an error is more often a symptom of another fault.
    weight = 1 if is_blamed or not files else context.brevity
    entries = {file: (weight / len(files) ** 0.5, "declares the dependencies") for file in files}
    return SignalScores.from_sparse(context.file_count, entries)


def _is_dependency(name: str, context: QueryContext) -> bool:
    """Return whether `name` is foreign to the project, yet occurs in its files."""
    snapshot, terms = context.snapshot, np.frombuffer(pack_text(name), "<u4").tolist()
    if not all(len(snapshot.content.find_rows(term)) for term in terms):
        return False
    project, root = context.project, name if name.startswith("@") else name.partition("/")[0]
    is_own = project.publishes_package(root) or normalize_key(root) in project.directories
    return not is_own and root not in snapshot.files_by_module
