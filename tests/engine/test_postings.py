"""Term extraction, and scores compared with reference implementations."""

import math

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from localizer.core.arrays import argsort_descending
from localizer.core.terms import extract_word_terms, hash_term, pack_text
from localizer.index.postings import Postings, Query, pack_each_row, pack_rows
from localizer.signals.context import ReportQueries

DOCUMENTS = st.lists(st.lists(st.sampled_from([0, 1, 2, 2**32 - 1]), min_size=1), min_size=1)
QUERY = {0: 1.0, 2**32 - 1: 2.5, 7: 1.0}


def build_postings(documents):
    rows = [b"".join(term.to_bytes(4, "little") for term in terms) for terms in documents]
    return Postings([pack_rows(rows[:1]), pack_rows(rows[1:])], [1, len(rows) - 1])


@pytest.mark.parametrize(
    ("token", "expected"),
    [
        ("getAbsolutePath", ["get", "Absolute", "Path", "getAbsolutePath"]),
        ("HTTPServer", ["HTTP", "Server", "HTTPServer"]),
        ("parseURLs", ["parse", "URLs", "parseURLs"]),
        ("is_valid(", ["valid", "is_valid"]),
        ("__init__", ["init"]),
        ("utf8", ["utf", "utf8"]),
        ("größe", ["größe"]),
        ("the", []),
        ("return", []),
        ("0x7f3a", []),
    ],
)
def test_identifiers_are_split_and_kept_whole(token, expected):
    assert [word for word, _ in extract_word_terms(token.encode())] == expected


def test_inflections_and_naming_styles_give_equal_terms():
    assert pack_text("parsing") == pack_text("Parses")
    assert pack_text("max_size") == pack_text("maxSize")


def test_query_selects_nouns_and_verbs():
    terms = ReportQueries("The green parser quickly drops `zorp_it`", "", {}).nouns_and_verbs.terms
    assert set(terms.tolist()) == set(map(hash_term, ["parser", "drop", "zorp", "zorpit"]))


@given(st.lists(st.lists(st.sampled_from([0, 1, 2**31, 2**32 - 1]))), st.sampled_from([1, 1100]))
def test_pack_each_row_equals_pack_rows(documents, repeats):
    rows = [np.array(terms * repeats, "<u4").tobytes() for terms in documents]
    assert pack_each_row(rows) == [pack_rows([row]) for row in rows]


@given(st.lists(st.sampled_from([0.0, 0.5, 1.0])), st.integers(0, 12))
def test_limited_argsort_is_a_prefix_of_the_full_order(scores, limit):
    order = sorted(range(len(scores)), key=lambda index: -scores[index])
    assert argsort_descending(np.array(scores), limit).tolist() == order[:limit]


@given(DOCUMENTS)
def test_bm25(documents):
    mean_length = sum(map(len, documents)) / len(documents)

    def compute_score(document, term):
        frequency, count = sum(term in other for other in documents), document.count(term)
        idf = math.log(1 + (len(documents) - frequency + 0.5) / (frequency + 0.5))
        return idf * count / (count + 1.2 * (0.25 + 0.75 * len(document) / mean_length))

    expected = [sum(w * compute_score(doc, term) for term, w in QUERY.items()) for doc in documents]
    assert build_postings(documents).compute_bm25(
        Query.from_weights(QUERY)
    ).scores == pytest.approx(expected)


@given(DOCUMENTS)
def test_cosine(documents):
    vocabulary = {term for document in documents for term in document}
    idf = {
        t: math.log((len(documents) + 1) / sum(t in doc for doc in documents)) for t in vocabulary
    }
    query = {term: weight * idf[term] for term, weight in QUERY.items() if term in vocabulary}

    def compute_cosine(document):
        vector = {term: (1 + math.log(document.count(term))) * idf[term] for term in document}
        dot = sum(weight * vector.get(term, 0) for term, weight in query.items())
        return dot and dot / math.hypot(*query.values()) / math.hypot(*vector.values())

    scores = build_postings(documents).compute_cosine(Query.from_weights(QUERY)).scores
    assert scores == pytest.approx([compute_cosine(document) for document in documents])
