import gzip
import json
from contextlib import suppress

import pytest
from hypothesis import given
from hypothesis import strategies as st

from localizer import DataError
from localizer.replay.datasets import parse_issues, parse_stored_issues, read_issues, sample_items

ROW = {
    "id": 7,
    "repo": "acme/shop",
    "title": "Café crashes\u2028again",
    "body": None,
    "created_at": "2024-03-01T10:00:00Z",
    "base_commit": "a" * 40,
    "files": ["shop/cart.py"],
    "lines": {"shop/cart.py": [[3, 4]]},
}
LINE = json.dumps(ROW, ensure_ascii=False)
VALUES = st.recursive(
    st.none() | st.booleans() | st.integers() | st.floats() | st.text(),
    lambda inner: st.lists(inner, max_size=3) | st.dictionaries(st.text(), inner, max_size=3),
    max_leaves=5,
)


@pytest.mark.parametrize(
    ("name", "content"),
    [
        ("bom.jsonl", f"\ufeff{LINE}\r\n\r\n".encode()),
        ("twice.jsonl", f"{LINE}\n{LINE}".encode()),
        ("packed.jsonl.gz", gzip.compress(LINE.encode())),
        ("typed.jsonl", LINE.replace("Z", "").replace("a" * 40, "A" * 40).encode()),
        ("dotted.jsonl", LINE.replace("shop/cart", "./shop/cart").encode()),
        ("windows.jsonl", LINE.replace("shop/cart", r".\\shop\\cart").encode()),
        ("keys.jsonl", LINE.replace("title", "Title").replace("body", "description").encode()),
    ],
)
def test_encoding_and_spelling_variants_parse_equally(tmp_path, name, content):
    (tmp_path / name).write_bytes(content)
    assert read_issues(tmp_path / name) == parse_issues([LINE], "clean")


@pytest.mark.parametrize(
    ("name", "content", "cause"),
    [
        ("a.jsonl", LINE.encode("utf-16"), "not UTF-8"),
        ("a.jsonl", LINE.encode("cp1252", "ignore"), "not UTF-8"),
        ("a.jsonl", json.dumps(ROW).encode("utf-16-le"), "not UTF-8"),
        ("a.jsonl", b"\n", "no rows"),
        ("a.jsonl", f"[{LINE}]".encode(), "line 1: Not a JSON object"),
        ("a.jsonl", f"{LINE}\n{LINE[:-9]}".encode(), "line 2: Not valid JSON"),
        ("a.jsonl", f"{LINE}\n{LINE.replace('crashes', 'hangs')}".encode(), 'this "id"'),
        ("a.jsonl.gz", gzip.compress(LINE.encode())[:-12], "Cannot read"),
    ],
)
def test_an_unreadable_file_is_reported_with_the_cause(tmp_path, name, content, cause):
    (tmp_path / name).write_bytes(content)
    with pytest.raises(DataError, match=cause):
        read_issues(tmp_path / name)


@pytest.mark.parametrize(
    ("key", "value"),
    [
        *(("repo", name) for name in ("../secret", "/etc", "acme/..")),
        ("base_commit", "--output=x"),
        ("base_commit", None),
        ("created_at", "03/01/2024"),
        ("files", "shop/cart.py"),
        ("files", None),
        ("lines", {"a": [3]}),
    ],
)
def test_the_error_names_the_invalid_field(key, value):
    with pytest.raises(DataError, match=f'line 1: .*"{key}"'):
        parse_issues([json.dumps(ROW | {key: value})], "rows")


@pytest.mark.parametrize(
    ("fields", "message"),
    [
        ({"title": 7}, '"title" is not a string. Put it in quotes.'),
        ({"kind": "closed"}, '"kind" is not one of issue, commit, question.'),
        ({"fix_commit": "main"}, '"fix_commit" is not a commit id.'),
        ({"fixed_at": 1709251200}, '"fixed_at" is not a date like 2024-05-31T12:00:00Z.'),
        ({"functions": [1]}, '"functions" is not a list of strings.'),
        ({"created_at": " "}, 'It has no "created_at". Add one.'),
    ],
)
def test_the_message_names_the_cause(fields, message):
    with pytest.raises(DataError) as raised:
        parse_issues([json.dumps(ROW | fields)], "rows")
    assert str(raised.value) == f"rows, line 1: {message}"


def test_empty_values_numeric_strings_and_lone_surrogates_are_accepted():
    fields = {"kind": "", "functions": "", "fixed_at": "", "lines": {"a": [["3", 4.5]]}}
    [issue] = parse_issues([json.dumps(ROW | fields | {"body": "\ud800"})], "rows")
    assert (issue.kind, issue.functions, issue.fixed_at) == ("issue", (), None)
    assert (issue.lines, issue.body) == ({"a": [(3, 4)]}, "\ud800")


@given(st.sampled_from([*ROW, "kind", "fix_commit", "fixed_at", "functions"]), VALUES)
def test_any_row_is_rejected_or_round_trips(key, value):
    issues = None
    with suppress(DataError):
        issues = parse_issues([json.dumps(ROW | {key: value})], "rows")
    assert issues is None or parse_stored_issues(issues[0].to_json()) == issues


def test_a_larger_sample_contains_a_smaller_one():
    small, large = (sample_items(range(100), size) for size in (10, 30))
    assert set(small) < set(large) and large == sorted(large) and len(large) == 30
