import itertools
import re
import time

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from markdown_it import MarkdownIt

from bot.rules.commands import (
    LocalizeCommand,
    VerdictCommand,
    get_first_word,
    has_only_commands,
    looks_like_ref,
    parse_commands,
    strip_commands,
)

LOGIN = "finder[bot]"


@pytest.mark.parametrize(
    ("body", "words"),
    [
        ("/localize", ""),
        ("/LOCALIZE  v1.2 the `cart` ", "v1.2 the `cart`"),
        ("Déjà vu \ud800\r\n  /localize main\r\nthanks", "main"),
        ("@finder localize.", ""),
        ("@Finder[bot], /localize main", "main"),
        ("/localize confirmed on 2.0", "confirmed on 2.0"),
        (">>>\n/localize a\n>>>\n/localize b", "b"),
        ("```\n>>>\n```\n/localize b", "b"),
        ("On 4 Jan 2027, A <a@example.com> wrote:\n\n> /localize a\n\n/localize b", "b"),
        ("/localize b\n\n-----Original Message-----\n\n/localize a", "b"),
    ],
)
def test_parses_a_command(body, words):
    assert parse_commands(body, LOGIN) == [LocalizeCommand(words)]


@pytest.mark.parametrize(
    "body",
    [
        "/localized",
        "/localize/a.py",
        "/localize.py",
        "try /localize",
        "\\/localize",
        "@finders localize",
        "> quoted\n/localize",
        ">>>\n\n/localize\n\n>>>",
        ">>>>\n>>>\n/localize\n>>>\n>>>>",
        "    /localize",
        "`a\n/localize\n`",
        "a <!--\n/localize\n-->",
        "<!--\n\n/localize\n\n-->",
        "<details>\n<!--\n\n/localize\n\n-->",
        "<blockquote>\n\n/localize\n\n</blockquote>",
        "Thanks\n\n________\nFrom: A <a@example.com>\nSent: Monday\n\n/localize",
        "Thanks\n\nOn Mon, Jan 4, 2027, A <\na@example.com> wrote:\n\n/localize",
    ],
)
def test_ignores_quoted_and_malformed_commands(body):
    assert parse_commands(body, LOGIN) == []
    assert strip_commands(body, LOGIN) == body
    assert not has_only_commands(body, LOGIN)


@pytest.mark.parametrize(
    ("words", "paths"),
    [
        ("", ()),
        ("./a.py:12, b/__init__.py and .env.", ("a.py", "b/__init__.py", ".env")),
        ("`a b.py:1-3` \"c d.py\":12 'e.py' \u201cf g\u201d", ("a b.py", "c d.py", "e.py", "f g")),
        ("[`a.py`](https://example.com/a.py) a.py#L3 app/[id].ts", ("a.py", "app/[id].ts")),
    ],
)
def test_parses_verdict_paths(words, paths):
    body = f"/localize Confirm {words}\n@finder localize reject z.py"
    assert parse_commands(body, LOGIN) == [
        VerdictCommand(True, paths),
        VerdictCommand(False, ("z.py",)),
    ]


def test_strip_commands_and_has_only_commands():
    body = "Again:\n/localize in the parser\n\n> /localize"
    assert strip_commands(body, LOGIN) == "Again:\nin the parser\n\n> /localize"
    assert not has_only_commands(body, LOGIN)
    assert strip_commands("No:\n/localize reject a.py", LOGIN) == "No:\n"
    assert not has_only_commands("", LOGIN)
    assert has_only_commands("\n/localize v1\n\n/localize reject a.py\n", LOGIN)


def test_get_first_word():
    assert [get_first_word(item) for item in ("", "`v1.2`, then", '"main".')] == [
        "",
        "v1.2",
        "main",
    ]


@pytest.mark.parametrize(
    ("words", "expected_alone", "expected_with_others"),
    [
        ("v9.9 v9 2.x 1.0.0-rc.1 1.0.0-beta 2.0rc1 pkg@1.2 release/3 3fa9c1e HEAD~9", True, True),
        ("mian my-branch alice/wip defaced", True, False),
        ("please Thanks src/cart.py cart.py src/cart parseCart add_item f() 404", False, False),
        ("--upload-pack=x @alice #12 https://example.com/a", False, False),
    ],
)
def test_looks_like_ref(words, expected_alone, expected_with_others):
    for word in words.split():
        assert (looks_like_ref(word, True), looks_like_ref(word, False)) == (
            expected_alone,
            expected_with_others,
        ), word


def parse_with_markdown_it(body):
    arguments = []
    tokens = MarkdownIt().parse(body)
    for previous, token in itertools.pairwise(tokens):
        if previous.type == "paragraph_open" and previous.level == 0:
            separators = {"softbreak": "\n", "hardbreak": "\n"}
            text = "".join(
                item.content if item.type == "text" else separators.get(item.type, "?")
                for item in token.children
            )
            arguments += re.findall(r"^/localize (\d+)", text, re.MULTILINE)
    return arguments


PREFIXES = ["", "", "", " ", "    ", "\t", "> ", "- ", "1. ", "# ", "é "]
LINES = ["/localize N"] * 5 + ["", "", "text", "```", "~~~", "a ` b", "---", "<!-- a -->", "<div>"]


@settings(max_examples=400)
@given(
    st.lists(st.tuples(st.sampled_from(PREFIXES), st.sampled_from(LINES)), max_size=8),
    st.sampled_from(["\n", "\r\n", "  \n"]),
)
def test_commands_match_those_of_a_reference_parser(lines, newline):
    body = newline.join("".join(line).replace("N", str(n)) for n, line in enumerate(lines))
    assert [command.arguments for command in parse_commands(body, LOGIN)] == parse_with_markdown_it(
        body
    )


@pytest.mark.parametrize("fragment", ["`", "\u201c", "[a](", " ", ":1", "\n>>>" + " " * 40, "<!--"])
def test_large_comment_is_parsed_quickly(fragment):
    body = "/localize confirm a " + fragment * (1_000_000 // len(fragment))
    start = time.process_time()
    assert parse_commands(body, LOGIN)[0].paths[0] == "a"
    assert time.process_time() - start < 5
