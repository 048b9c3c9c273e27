import json
import re
import time
from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st
from jsonschema import Draft7Validator
from markdown_it import MarkdownIt

from bot.rules.config import parse_config
from bot.rules.options import Config, build_schema

ROOT = Path(__file__).parents[2]
PATH = ".github/localizer.yml"
CONTENT = "mode: on-demand\nskip_labels:\n  - déjà vu\nfiles: 3\n"


def parse_content(content):
    return parse_config(PATH, content.encode() if isinstance(content, str) else content)


@pytest.mark.parametrize(
    "content",
    [
        CONTENT,
        CONTENT.encode("utf-8-sig"),
        CONTENT.encode("utf-16"),
        CONTENT.replace("\n", "\r\n"),
        f"---\n{CONTENT}---\n",
        CONTENT.replace("\n  -", ""),
    ],
)
def test_accepts_common_encodings_and_layouts(content):
    assert parse_content(content) == (
        Config(mode="on-demand", skip_labels=("déjà vu",), files=3),
        [],
    )


@pytest.mark.parametrize("content", ["", "# mode: shadow\n", "---\n", "skip_labels:\nthreshold:"])
def test_empty_config_has_the_defaults(content):
    assert parse_content(content) == (Config(), [])


def test_values_keep_their_spelling():
    config, errors = parse_content("skip_labels: [no, 1.10, 007]\nfiles: 010\nthreshold: 5e-1")
    assert (config.skip_labels, errors) == (("no", "1.10", "007"), [])
    assert (config.files, config.threshold) == (10, 0.5)


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("skip-label: a", "line 1: `skip-label` is no option. Did you mean `skip_labels`?"),
        ("mode: On_Demand", "Did you mean `on-demand`?"),
        ("files: 2\nfiles: 3", "line 2: `files` is set twice"),
        ("files: true", "`files` is `true`. Write a whole number"),
        ("files: '3'", "without quotes"),
        ("threshold: 80%", "from 0 to 1"),
        ("threshold: nan", "from 0 to 1"),
        ("files: 2\n---\nfiles: 3", "line 3: a second YAML document"),
        ("mode:auto", "a space after the colon"),
        ("skip_labels:\n\t- a", "line 2: the YAML has a tab"),
        ("skip_labels: [a\nfiles: 2\n", "line 1: the YAML has a broken list"),
        ("skip_labels: a, b", "Write a list"),
        ("skip_labels:\n  - type: bug", "in quotes"),
        ("skip_labels:\n  - #1", "starts with `#`"),
        ("skip_labels:\n  a\n  b", "`a b` as one value"),
        ("skip_labels:\n  -a", "with `-` and a space"),
        ("```yaml\nfiles: 2\n```", "code fence"),
        ("mode:\xa0auto\nfiles: 2", "no-break spaces"),
        ('skip_labels: "\\UFFFFFFFF"', "backslash"),
        ("ignore_paths:\n  - *.js", "line 2: the YAML has a value that starts with `*`"),
        ("ignore_paths:\n  - !keep.js", "Put it in quotes"),
        ("ignore_paths: ./docs", "from the root"),
        ("ignore_paths: src\\gen", "backslash"),
        ("ignore_paths: ['*.{js,ts}']", "braces"),
        ("ignore_paths: ['[z-a]']", "no gitignore pattern"),
        ("ignore_paths: ['a[b']", "no gitignore pattern"),
        (CONTENT.encode("cp1252"), "not UTF-8"),
    ],
)
def test_error_names_its_cause(content, message):
    (error,) = parse_content(content)[1]
    assert error.startswith(f"`{PATH}`")
    assert message in error


@pytest.mark.parametrize(
    "content",
    ["files: 99\nthreshold: 0.5", "ignore_paths: [a.py, ./docs]", "mode: shadwo", "#" * 70_000],
    ids=lambda content: content[:20],
)
def test_invalid_config_yields_no_options(content):
    config, errors = parse_content(content)
    assert (config, len(errors)) == (None, 1)


ALIAS_BOMB = "a0: &a0 [x]\n" + "".join(
    f"a{n + 1}: &a{n + 1} [{f'*a{n}, ' * 9}]\n" for n in range(40)
)


@pytest.mark.parametrize(
    "content",
    [
        "#" * 70_000,
        ALIAS_BOMB + "skip_labels: *a40",
        "skip_labels: &a [*a]",
        "[" * 60_000,
        "- " * 30_000,
        f"skip_labels: [{'a,' * 30_000}]",
        f"files: {'9' * 60_000}",
        f"ignore_paths: ['{'*a' * 20}b']",
        f"ignore_paths: ['{'a/**/' * 20}b']",
    ],
    ids=lambda content: content[:20],
)
def test_pathological_config_is_rejected_quickly(content):
    start = time.process_time()
    assert 1 <= len(parse_content(content)[1]) <= 11
    assert time.process_time() - start < 2


def test_ignored_paths():
    config, _ = parse_content("ignore_paths: [vendor/, '**/*.min.*', '!keep.min.js', /top.py]")
    paths = ["a/vendor/b.py", "a/b.min.js", "top.py", "keep.min.js", "a/top.py"]
    assert list(filter(config.ignore, paths)) == paths[:3]
    assert config.ignore is Config(ignore_paths=config.ignore_paths, files=1).ignore
    assert Config().ignore is None
    assert len({config, config.model_copy()}) == 1


FRAGMENTS = [
    "mode: ",
    "files: ",
    "ignore_paths: ",
    "@evil",
    *"\n`'\"[]{}*!&%:-,\\ \u202e",
    "x" * 99,
]


@given(st.lists(st.sampled_from(FRAGMENTS), max_size=12).map("".join))
def test_text_from_the_file_stays_in_code_spans(content):
    for error in parse_content(content)[1]:
        assert error.isprintable()
        assert len(error) < 300
        tokens = MarkdownIt().parseInline(error)[0].children
        assert not any(re.search("@|xx", t.content) for t in tokens if t.type != "code_inline")


def test_published_schema_is_current():
    assert json.loads((ROOT / "localizer.schema.json").read_text()) == build_schema()
    Draft7Validator.check_schema(build_schema())


@pytest.mark.parametrize("key", [*Config.model_fields, "other"])
def test_schema_and_parser_agree(key):
    scalars = [None, True, -1, 0, 0.5, 1, 3.0, 10, 11, "", " ", "3", "auto", "a,b", "a" * 256]
    validator = Draft7Validator(build_schema())
    for value in [
        *scalars,
        *([scalar] for scalar in scalars),
        [],
        [[]],
        {},
        ["a"] * 200,
        ["a"] * 201,
    ]:
        document = {key: value}
        assert validator.is_valid(document) == (not parse_content(json.dumps(document))[1]), (
            document
        )


def test_documented_example_is_valid():
    example = (ROOT / "docs/configuration.md").read_text().split("```yaml")[1].split("```")[0]
    config, errors = parse_content(example)
    assert (config.model_fields_set, errors) == (set(Config.model_fields), [])
