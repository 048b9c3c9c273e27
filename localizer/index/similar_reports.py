"""Finds the fixed reports that are near-duplicates of a new one."""

import re
from collections.abc import Sequence

import numpy as np
from scipy.sparse import csr_array

from localizer.core.arrays import FloatArray, argsort_descending
from localizer.core.issues import PastIssue
from localizer.core.terms import pack_text
from localizer.report.noise import GENERIC_WORDS, filter_informative_lines
from localizer.report.templates import Templates

SIMILARITY_THRESHOLD = 0.4  # Chosen with benchmarks/similar.py.
_MAX_TEXT_LENGTH = 4000
_IDF_SMOOTHING = 10  # Among few reports, any shared word would otherwise look common.
_FORM_MARKUP = re.compile(
    r"<!--.*?(?:-->|\Z)|^ {0,8}(?:[-*+] \[[ xX]\]|#{1,6} )[^\n]*|https?://\S+",
    re.DOTALL | re.MULTILINE,
)
_GENERIC_TERMS = np.frombuffer(pack_text(" ".join(GENERIC_WORDS)), "<u4")


class SimilarReports:
    """Both the titles and the full texts must match, so a shared form or log is not enough."""

    def __init__(self, reports: Sequence[PastIssue], templates: Templates) -> None:
        self._reports, self._templates = reports, templates
        terms = [self._extract_terms(report.title, report.body) for report in reports]
        self._titles = _TfIdfMatrix([title for title, _ in terms])
        self._texts = _TfIdfMatrix([text for _, text in terms])

    def find_similar(self, title: str, body: str, top: int) -> tuple[PastIssue, ...]:
        scores = self.compute_scores(title, body)
        indices = argsort_descending(scores, top)
        return tuple(self._reports[i] for i in indices if scores[i] >= SIMILARITY_THRESHOLD)

    def compute_scores(self, title: str, body: str) -> FloatArray:
        title_terms, terms = self._extract_terms(title, body)
        title_cosines = self._titles.compute_cosines(title_terms)
        return np.sqrt(title_cosines * self._texts.compute_cosines(terms))

    def _extract_terms(self, title: str, body: str) -> tuple[bytes, bytes]:
        """Return the packed terms of `title`, and those of `title` and `body` together."""
        templates = self._templates
        lines = _FORM_MARKUP.sub("", body[:_MAX_TEXT_LENGTH]).splitlines()
        lines = [templates.strip_label(line) for line in lines if not templates.contains_line(line)]
        terms = pack_text(templates.strip_label(title[:_MAX_TEXT_LENGTH]))
        return terms, terms + pack_text("\n".join(filter_informative_lines(lines, set())))


class _TfIdfMatrix:
    """Unlike in `Postings.compute_cosine`, a query's unknown terms lower its cosines."""

    def __init__(self, rows: Sequence[bytes]) -> None:
        terms = np.frombuffer(b"".join(rows), "<u4")
        row_indices = np.arange(len(rows)).repeat([len(row) // 4 for row in rows])
        self._terms, term_indices = np.unique(terms, return_inverse=True)
        shape = len(self._terms), len(rows)
        self._weights = csr_array((np.ones(len(terms)), (term_indices, row_indices)), shape)
        frequencies = np.diff(self._weights.indptr)
        self._max_idf = np.log(len(rows) + _IDF_SMOOTHING)
        self._idf = self._max_idf - np.log(frequencies)
        self._idf[np.isin(self._terms, _GENERIC_TERMS)] = 0
        self._weights.data = (1 + np.log(self._weights.data)) * self._idf.repeat(frequencies)
        self._norms = np.sqrt(self._weights.power(2).sum(axis=0))

    def compute_cosines(self, query: bytes) -> FloatArray:
        terms, counts = np.unique(np.frombuffer(query, "<u4"), return_counts=True)
        indices = self._terms.searchsorted(terms)
        is_known = self._terms.searchsorted(terms, "right") > indices
        idf = np.where(np.isin(terms, _GENERIC_TERMS), 0, self._max_idf)
        idf[is_known] = self._idf[indices[is_known]]
        vector = (1 + np.log(counts)) * idf
        products = vector[is_known] @ self._weights[indices[is_known]]
        return np.asarray(products / np.maximum(self._norms * np.linalg.norm(vector), 1e-9))
