import re
from dataclasses import replace
from urllib.parse import quote

from hypothesis import example, given
from hypothesis import strategies as st
from markdown_it import MarkdownIt

from bot.forges.interface import Comment
from bot.tasks.comment_format import (
    add_marker,
    parse_bot_comment,
    prepend_notices,
    render_answer,
    render_collapsed,
)
from localizer import (
    NO_EVIDENCE,
    FileSuggestion,
    Head,
    LaterFix,
    Localization,
    MethodSuggestion,
    Place,
    SuspectCommit,
)
from localizer.core.text import format_code_span


class FakeUrlBuilder:
    def build_commit_url(self, commit):
        return f"https://forge.example/commit/{commit}"

    def build_file_url(self, commit, path, lines=None):
        return f"https://forge.example/blob/{quote(path)}" + (f"#L{lines[0]}" if lines else "")


def render_comment(paths, methods=(), reason="because", head_name=None):
    """With `head_name`, the commit is old, and each file and method has that name at the head."""
    location = head_name and Place(f"{head_name}.py", head_name, 1, 2)
    files = tuple(FileSuggestion(path, 1, (reason,)) for path in paths)
    methods = tuple(MethodSuggestion(*method, 1, 2, 1, (reason,)) for method in methods)
    head = head_name and Head("fed4321cba", (head_name,) * len(files), (location,) * len(methods))
    result = Localization("abc1234def", 0.9, True, files, methods, "complete", "ref", reason, head)
    return render_answer(result, 5, (), FakeUrlBuilder(), lambda *_: {})[0]


def test_lists_five_files_with_their_top_methods():
    methods = [("a", "a1"), ("a", "a2"), ("a", "a3"), ("f", "f1"), ("b", "b1"), ("b", "b2")]
    text = render_comment("abcdef", methods)
    assert re.findall(r"\[`(\w\d?)`\]", text) == ["a", "a1", "a2", "b", "b1", "c", "d", "e"]


@given(st.text("`[]()<>@#*_|\\!&\n\r\t /a1\u202e", min_size=1))
@example("x` @everyone #12 `")
@example("a\n\n/close\n<img src=x>")
@example("](https://evil.example)")
def test_names_stay_inside_code_spans(name):
    def parse_structure(text):
        parts = [part for block in MarkdownIt().parse(text) for part in block.children or [block]]
        return [(part.type, "" if part.type == "code_inline" else part.content) for part in parts]

    untrusted = render_comment(
        [name], [(name, name)], f"defines {format_code_span(name)}", f"{name}2"
    )
    assert parse_structure(untrusted) == parse_structure(
        render_comment(["a"], [("a", "f")], "defines `f`", "g")
    )
    assert "\u202e" not in untrusted


def render_details(text, **fields):
    """Render a result whose code, subjects and tag are `text`."""
    cited = f"changed by the similar commit 1234abc, {format_code_span(text)}"
    files = FileSuggestion("a", 0.7, (cited,), 0.83), FileSuggestion("b", 0.01, ("because",), 0.03)
    method = MethodSuggestion("a", "f", 1, 2, 1, ("because",), matching_lines=(2,))
    methods = method, replace(method, name="g", reasons=NO_EVIDENCE)
    suspects = tuple(
        SuspectCommit(c * 40, text, s, ("because",)) for c, s in (("d", 0.6), ("e", 0.01))
    )
    details = {"is_regression": True, "already_fixed": LaterFix("f" * 40, text, 0.9, text)} | fields
    result = Localization(
        "c" * 40, 0.9, True, files, methods, "complete", suspect_commits=suspects, **details
    )
    source = f"def f():\n    x{text.replace('\n', ' ')}x"
    return render_answer(result, 5, (), FakeUrlBuilder(), lambda *_: {"a": source})[0]


def test_shows_only_probable_rows_with_their_code_and_commits():
    text = render_details("y")
    assert re.findall(r"\[`(\w+)`\]", text) == ["c" * 7, "a", "1234abc", "f", "f" * 7, "d" * 7]
    assert ", 85% likely" in text and "\n     2  xyx\n" in text and "first released in `y`" in text
    assert "ddddddd" not in render_details("y", is_regression=False)


@given(st.text("`[]()<>@#~*\\\n\r\t /a\u202e", min_size=1))
@example("```\r/close @everyone")
def test_code_and_subjects_stay_text(text):
    def list_token_types(markdown):
        blocks = MarkdownIt().parse(markdown)
        return [part.type for block in blocks for part in block.children or [block]]

    assert list_token_types(render_details(text)) == list_token_types(render_details("y"))


def test_comment_fits_githubs_limit():
    text = render_comment(["x" * 40_000, "short.py"])
    assert len(text) <= 65_536
    assert "1. [`short.py`]" in text


@given(st.lists(st.text("> -!<a`", min_size=1), max_size=3), st.text("<!-> a\n"), st.booleans())
def test_marker_round_trip(notices, suffix, for_maintainer):
    def parse_body(body, is_own=True):
        return parse_bot_comment(Comment(1, None, body, None, None, is_own, False))

    answer = f"**Where**{suffix}".strip()
    body = add_marker(
        prepend_notices(notices, answer), "0a1b", "2c3d", for_maintainer=for_maintainer
    )
    assert parse_body(body)[1:] == ("0a1b", "2c3d", for_maintainer, False, answer)
    assert parse_body(render_collapsed(parse_body(body)))[1:5] == ("0a1b", "", False, True)
    assert parse_body(body, is_own=False) is parse_body(f"> {body}") is None


def test_only_the_rerankers_rows_are_listed_and_a_request_has_its_own_heading():
    files = tuple(FileSuggestion(path, 0.3, ("because",), 0.4, path < "c") for path in "abc")
    methods = tuple(
        MethodSuggestion(name[0], name, 1, 2, 0.2, ("because",), is_selected=name in ("a3", "b1"))
        for name in ("a1", "a2", "a3", "b1", "b2")
    )
    result = Localization("abc1234def", 0.01, False, files, methods, "complete", is_defect=False)
    text, paths = render_answer(result, 5, (), FakeUrlBuilder(), lambda *_: {})
    assert re.findall(r"\[`(\w\d?)`\]", text) == ["a", "a1", "a3", "b", "b1"]
    assert paths == ["a", "b"] and text.startswith("**This reads like a request")


def test_a_method_that_matches_only_its_siblings_words_is_omitted():
    text = render_comment("a", [("a", "a1"), ("a", "a2")], "matches `rfc`")
    assert re.findall(r"\[`(\w\d?)`\]", text) == ["a", "a1"]
