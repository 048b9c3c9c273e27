"""Paths, links, symbols and literals in a report, on files that differ only in those."""

import pytest

from tests.reports.project import get_top_location
from tests.support.retrieval import retrieve_candidates

HANDLERS = (
    "def first():\n    return 1\n\ndef second():\n    return 2\n\ndef third():\n    return 3\n"
)
PROJECT = {
    "pyproject.toml": '[project]\nname = "kiln"\n',
    "kiln/__init__.py": "",
    "kiln/east/core.py": HANDLERS,
    "kiln/west/core.py": HANDLERS,
    "kiln/west/old oven.py": HANDLERS,
    "src/east/mod.rs": "struct Oven;\nimpl Oven {\n fn light(&self) {}\n}",
    "src/west/mod.rs": "struct Oven;\nimpl Oven {\n fn light(&self) {}\n}",
    "web/east/glaze.js": "function mix() {}",
    "web/west/glaze.js": "function mix() {}",
    "cmd/flags.go": """package cmd
func a() { flags.Bool("run", false, "dry") }
func b() { flags.Bool("dry-run", false, "") }
""",
    "conf/keys.py": """def c():
    return get("idle"), get("max"), get("pool")
def d():
    return get("pool.max_idle")
def e():
    return environ["KILN_HOME"]
""",
}
WEST_SECOND = "kiln/west/core.py:4"


@pytest.fixture
def locate(localizer, repo):
    repo.commit(PROJECT)
    return localizer(repo).locate


@pytest.mark.parametrize(
    ("body", "expected"),
    [
        ("See kiln/west/core.py:5.", WEST_SECOND),
        ("See `west\\core.py`, line 5", WEST_SECOND),
        ("The fault is on line 5 of west/core.py", WEST_SECOND),
        ("west/core.py(5): warning", WEST_SECOND),
        ("In [this](kiln/west/core.py#L4-L5)", WEST_SECOND),
        ("kiln/west/old%20oven.py:8", "kiln/west/old oven.py:7"),
        ("https://github.com/acme/kiln/blob/main/kiln/west/core.py#L4-L5", WEST_SECOND),
        (
            "[here](https://github.com/a/kiln/blob/fix/x/kiln/west/core.py?plain=1#L5C3-L5C9).",
            WEST_SECOND,
        ),
        (
            "<https://git.example/a/b/kiln/-/blob/main/kiln/west/core.py?ref_type=heads#L4-5>",
            WEST_SECOND,
        ),
        ("kiln.west.core.second returns too little", WEST_SECOND),
        ("west::Oven::light hangs", "src/west/mod.rs:3"),
        ("```python\nfrom kiln.west.core import second\n```", WEST_SECOND),
        ("```python\nimport kiln.west.core as core\ncore.second()\n```", WEST_SECOND),
        ("```js\nimport { mix } from 'kiln/west/glaze'\n```", "web/west/glaze.js:1"),
        ("```rust\nuse kiln::west::{Oven};\n```", "src/west/mod.rs:3"),
        ("It ignores --dry-run", "cmd/flags.go:3"),
        ("```ini\npool.max_idle = 3\n```", "conf/keys.py:3"),
        ("Setting KILN_HOME does nothing", "conf/keys.py:5"),
        ("调用kiln.west.core.second（）时出错", WEST_SECOND),  # noqa: RUF001
        ("Ошибка в kiln/west/core.py:5, помогите", WEST_SECOND),
        ("ファイル“kiln/west/core.py：5”で落ちます", WEST_SECOND),  # noqa: RUF001
    ],
)
def test_the_mentioned_location_ranks_first(locate, body, expected):
    assert get_top_location(locate("It is wrong", body)) == expected


def test_a_permalinks_line_numbers_refer_to_its_commit(localizer, repo):
    old_commit = repo.commit(PROJECT)
    repo.commit({"kiln/west/core.py": f"def added():\n    pass\n\n{HANDLERS}"})
    link = f"https://github.com/someone/renamed/blob/{old_commit}/kiln/west/core.py#L5"
    method = localizer(repo).locate("It is wrong", link, "HEAD").methods[0]
    assert (method.name, method.start_line) == ("second", 7)
    assert method.reasons[0] == "the report points at its lines"


def test_a_link_to_another_repository_matches_no_file(localizer, repo):
    repo.commit({"src/lib.rs": "fn run() {}"})
    link = f"https://github.com/other/crate/blob/{'a1' * 20}/src/lib.rs#L1"
    assert retrieve_candidates(localizer(repo), "It is wrong", link).context.path_hits == []


MESSAGES = {
    "a.py": 'def {}(n): raise E(f"{} {{n!r}} {} {{n.size:>3}} {}")',
    "b.py": 'def {}(n): raise E("{} %(name)s {} %d {}" % n)',
    "c.go": 'package c\nfunc {}() {{ fmt.Errorf("{} %q {} %[1]v {}: %w", n) }}',
    "d.js": "function {}(n) {{ throw new E(`{} ${{n.name}} {} ${{f({{n}})}} {}`) }}",
    "e.rs": 'fn {}() {{ panic!("{} {{:?}} {} {{n}} {}") }}',
    "f.rb": 'def {}\n raise "{} #{{n}} {} #{{n[0]}} {}"\nend',
    "g.php": '<?php function {}() {{ die("{} $name {} {{$n->size}} {}"); }}',
    "h.cs": 'class H {{ void {}() {{ Fail($"{} {{n}} {} {{0:N}} {}"); }} }}',
    "i.swift": 'func {}() {{ fail("{} \\(n.name) {} \\(f(n)) {}") }}',
    "j.kt": 'fun {}() {{ error("{} $name {} ${{n.size}} {}") }}',
    "k.c": "void {}() {{ die(\"{} '%.*s' {} %zu {}\\n\"); }}",
    "L.java": 'class L {{ void {}() {{ fail("{} " + n + " {} " + m + " {}"); }} }}',
    "m.scala": 'object M {{ def {}() = fail(s"{} $name {} ${{n.size}} {}") }}',
}


@pytest.mark.parametrize("path", MESSAGES)
def test_a_message_matches_a_literal_with_placeholders(localizer, repo, path):
    segments = ["cannot fire pot", "as its shelf holds", "cones too many"]
    reversed_segments = [" ".join(reversed(segment.split())) for segment in segments]
    repo.commit(
        {
            f"a/{path}": MESSAGES[path].format("decoy", *reversed_segments),
            f"tests/{path}": MESSAGES[path].format("check", *segments),
            f"z/{path}": MESSAGES[path].format("culprit", *segments),
        }
    )
    log = "12:00 ERROR Cannot fire pot 'blue vase' as its shelf holds 12 cones too many: EIO"
    result = localizer(repo).locate("It stops", f"```\n{log}\n```")
    assert get_top_location(result).startswith(f"z/{path}:")
    assert result.methods[0].reasons[0].startswith("produces the message `")
    assert not any("message" in "".join(file.reasons) for file in result.files[1:])


def test_a_messages_segments_must_be_on_one_line_and_in_order(localizer, repo):
    repo.commit(
        {"a.py": 'def f():\n    "cannot fire pot"\n    fail("cannot fire pot %s on a shelf")'}
    )

    def find_message_lines(body):
        return [
            hit.line
            for hit in retrieve_candidates(localizer(repo), "It", body).context.message_hits
        ]

    assert find_message_lines("cannot fire pot 7 on a shelf") == [3]  # Line 2 is a docstring.
    assert find_message_lines("on a shelf, cannot fire pot 7") == []
    assert find_message_lines("cannot fire pot 7\non a shelf") == []
