"""The input of every signal: one report, its weighted term queries, and one commit."""

import math
import re
from collections import Counter
from collections.abc import Callable, Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import filterfalse, islice
from posixpath import basename, splitext
from weakref import proxy

import numpy as np

from localizer.core.arrays import FloatArray
from localizer.core.literals import normalize_key, split_message_words
from localizer.core.terms import encode_utf8, extract_word_terms, is_noun_or_verb, split_tokens
from localizer.index.history import History
from localizer.index.postings import MatchScores, Postings, Query
from localizer.index.project import ProjectMetadata
from localizer.index.snapshot import Snapshot
from localizer.report.parser import Report
from localizer.signals.matching.frames import FrameHit, match_frames
from localizer.signals.matching.literals import LiteralHit, match_keys, match_messages
from localizer.signals.matching.paths import DefinitionLoader, PathHit, match_links, match_paths
from localizer.signals.matching.symbols import SymbolHit, match_components, match_symbols

_FIRST_FRAME_WEIGHT = 2
_MAX_PATH_HITS = 2000
_MIN_QUOTED = 0.6  # Of a definition's distinct terms.
_TITLE_WEIGHT = 4  # The title is the reporter's summary, while the body also contains logs.
_MAX_REASON_WORDS, _SHORT_REPORT_TERMS = 3, 40
_RARE_FRACTION, _MIN_RARE_FILES = 0.06, 4
_PLACEHOLDERS = frozenset({"foo", "bar", "baz", "qux", "example", "hello", "world", "test"})
_LOG_LEVELS = frozenset({"debug", "info", "warn"})
# Distinct words in the title and exception messages of a report that is only a stack trace.
_TRACE_ONLY_WORD_COUNT = 25
_MIN_BREVITY = 0.25
_WORD = re.compile(r"(?<!\S)[\w-]+(?=\s|$)")


@dataclass(frozen=True)
class QueryContext:
    """Caches the matches that several signals read."""

    report: Report
    snapshot: Snapshot
    history: History
    project: ProjectMetadata
    load_definitions: DefinitionLoader
    read_subject: Callable[[str], str]  # Of a commit.

    @property
    def file_count(self) -> int:
        return len(self.snapshot.paths)

    @property
    def definition_count(self) -> int:
        return len(self.snapshot.file_indices)

    def get_query(self, title_only: bool) -> Query:
        return self.queries.title if title_only else self.queries.full_text

    def select_rare_words(
        self, terms: Sequence[int], postings: Postings | None = None
    ) -> list[str]:
        """Return the report's words for those of `terms` that few files have in `postings`."""
        rare = self._find_rare_terms(terms, postings or self.snapshot.content)
        return self.queries.format_terms(rare, self.project.names | _PLACEHOLDERS | _LOG_LEVELS)

    def is_common_word(self, name: str) -> bool:
        """Return whether `name` is one lower-case word that many files have, and not the title."""
        terms = [term for _, term in extract_word_terms(encode_utf8(name))]
        is_in_title = name in split_message_words(self.report.title)
        if is_in_title or not (name.isalpha() and name.islower()):
            return False
        return not terms or not self._find_rare_terms(terms, self.snapshot.content)

    def _find_rare_terms(self, terms: Sequence[int], postings: Postings) -> list[int]:
        counts = postings.count_rows(np.array(terms, np.uint64))
        max_count = max(_MIN_RARE_FILES, _RARE_FRACTION * self.file_count)
        return [term for term, count in zip(terms, counts, strict=True) if count <= max_count]

    @cached_property
    def queries(self) -> ReportQueries:
        """Frames are weighted by 1 / rank. As plain text, all would have the same weight."""
        names = {normalize_key(key.text): 1.0 for key in self.report.keys if "-" in key.text}
        for hit in reversed(self.frame_hits):
            stem = splitext(basename(self.snapshot.paths[hit.file]))[0]
            names[f"{stem} {hit.frame.function or ''}"] = _FIRST_FRAME_WEIGHT / hit.rank
        # The project's name, as in "shop crashes", is no evidence for the file that has it too.
        title = _WORD.sub(self._remove_project_name, self.report.title)
        return ReportQueries(title, self.report.body, names)

    def _remove_project_name(self, word: re.Match[str]) -> str:
        return "" if normalize_key(word[0]) in self.project.names else word[0]

    @cached_property
    def brevity(self) -> float:
        """A weight that falls as the report gets longer, since its prose is evidence too."""
        word_count = len({word for word in split_message_words(self.report.text) if len(word) > 2})
        return _MIN_BREVITY + (1 - _MIN_BREVITY) / (1 + (word_count / _TRACE_ONLY_WORD_COUNT) ** 4)

    @cached_property
    def frame_hits(self) -> list[FrameHit]:
        # The matcher's caches form a reference cycle, which must not keep the snapshot in memory.
        return match_frames(self.report.frames, proxy(self.snapshot), proxy(self.project))

    @cached_property
    def path_hits(self) -> list[PathHit]:
        links = match_links(self.report.links, self.snapshot, self.project, self.load_definitions)
        paths = match_paths(self.report.paths, self.snapshot, self.project)
        return [*islice(links, _MAX_PATH_HITS), *islice(paths, _MAX_PATH_HITS)]

    @cached_property
    def symbol_hits(self) -> list[SymbolHit]:
        hits = match_symbols(self.report.symbols, self.snapshot)
        if not any(hit.name in self.report.defined_names for hit in hits):
            return hits
        # A definition in the report is the reporter's own, unless it is a quote of the project's.
        quoted = self.snapshot.functions.compute_containment(self.queries.full_text)
        return [
            hit
            for hit in hits
            if hit.name not in self.report.defined_names or quoted[hit.definition] >= _MIN_QUOTED
        ]

    @cached_property
    def component_hits(self) -> list[tuple[int, str, float]]:
        return match_components(self.report, self.snapshot)

    @cached_property
    def message_hits(self) -> list[LiteralHit]:
        return match_messages(self.report.text, self.snapshot.literals)

    @cached_property
    def key_hits(self) -> list[LiteralHit]:
        return list(match_keys(self.report.keys, self.snapshot.literals))

    @cached_property
    def fix_similarity(self) -> FloatArray:
        return self.history.fixes.postings.compute_cosine(self.queries.full_text).scores

    @cached_property
    def commit_match(self) -> MatchScores:
        return self.history.commits.postings.compute_bm25(self.queries.full_text)

    @cached_property
    def commit_similarity(self) -> FloatArray:
        return self.history.commits.postings.compute_cosine(self.queries.full_text).scores

    @cached_property
    def function_match(self) -> MatchScores:
        return self.snapshot.functions.compute_bm25(self.queries.full_text)

    @cached_property
    def function_title_match(self) -> MatchScores:
        return self.snapshot.functions.compute_bm25(self.queries.title)


class ReportQueries:
    def __init__(self, title: str, body: str, names: Mapping[str, float]) -> None:
        """`names` maps additional words to their minimum weight."""
        self._words_by_term: dict[int, str] = {}
        title_tokens, body_tokens = _count_tokens(title), _count_tokens(body)
        weights = self._compute_weights(title_tokens, body_tokens)
        for name, min_weight in names.items():
            for term in self._count_terms(_count_tokens(name)):
                weights[term] = max(weights.get(term, 0), min_weight)
        self._weights = weights
        self.full_text = Query.from_weights(weights)
        self.title = Query.from_weights(dict.fromkeys(self._count_terms(title_tokens), 1.0))
        selected = map(_select_nouns_and_verbs, (title_tokens, body_tokens))
        self.nouns_and_verbs = Query.from_weights(self._compute_weights(*selected))

    def format_terms(self, terms: Iterable[int], excluded: Collection[str]) -> list[str]:
        """Return the report's words for the first few `terms`, omitting substrings of another."""
        words: list[str] = []
        for term in filterfalse(self._is_incidental, terms):
            word = self._words_by_term[term]
            is_excluded = len(word) < 3 or normalize_key(word) in excluded
            if not is_excluded and not any(word.lower() in other.lower() for other in words):
                words = [other for other in words if other.lower() not in word.lower()] + [word]
            if len(words) == _MAX_REASON_WORDS:
                break
        return words

    def _is_incidental(self, term: int) -> bool:
        """In a long report, a plain word counts only as a noun or verb in its title or repeated."""
        word = self._words_by_term[term]
        if len(self._weights) <= _SHORT_REPORT_TERMS or not (word.isalpha() and word[1:].islower()):
            return False
        return self._weights[term] <= 1 or not is_noun_or_verb(encode_utf8(word.lower()))

    def _compute_weights(self, title: Counter[bytes], body: Counter[bytes]) -> dict[int, float]:
        title_counts, body_counts = self._count_terms(title), self._count_terms(body)
        return {
            term: 1 + math.log(_TITLE_WEIGHT * title_counts[term] + body_counts[term])
            for term in title_counts + body_counts
        }

    def _count_terms(self, token_counts: Counter[bytes]) -> Counter[int]:
        counts: Counter[int] = Counter()
        for token, count in token_counts.items():
            for word, term in extract_word_terms(token):
                self._words_by_term.setdefault(term, word)
                counts[term] += count
        return counts


def _count_tokens(text: str) -> Counter[bytes]:
    return Counter(split_tokens(encode_utf8(text)))


def _select_nouns_and_verbs(counts: Counter[bytes]) -> Counter[bytes]:
    return Counter({t: n for t, n in counts.items() if is_noun_or_verb(t.removesuffix(b"("))})
