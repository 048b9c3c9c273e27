"""Property-based tests of the report parsers."""

import re

from hypothesis import given, settings
from hypothesis import strategies as st

from localizer.core.literals import extract_message_fragments
from localizer.pipeline.versions import Releases, find_release
from localizer.report.normalization import split_passages
from localizer.report.templates import Templates
from localizer.report.traces.order import find_frames
from tests.reports import runtimes
from tests.reports.test_noise import FORM, NOISE
from tests.reports.traces import TRACES

SAMPLES = [
    *(trace for _, trace in (TRACES | runtimes.TRACES).values()),
    *NOISE.values(),
    FORM,
    "kiln v1.2.3-rc1",
]
FRAGMENTS = sorted({piece for sample in SAMPLES for piece in re.split(r"(?<=[\s:(])", sample)})
fuzzed_texts = st.lists(
    st.sampled_from(FRAGMENTS) | st.sampled_from([*SAMPLES, "`", "\0", "\n"]) | st.text(max_size=5)
).map("".join)
names = st.from_regex(r"z[a-z]{2,8}", fullmatch=True)
FRAME_FORMATS = {
    "py": 'File "/{directory}/{file}.py", line {line}, in {name}',
    "js": "at Thing.{name} (/{directory}/{file}.js:{line}:1)",
    "java": "at {directory}.Thing.{name}({file}.java:{line})",
    "go": "main.(*T).{name}(0x1)\n\t/{directory}/{file}.go:{line} +0x1f",
    "rs": "0: {directory}::{name}::h0123456789abcdef\n  at {directory}/{file}.rs:{line}:1",
    "cc": "#0 0x4f5a2b in T<int>::{name}(int) /{directory}/{file}.cc:{line}",
    "cs": "at Space.T.{name}() in C:\\{directory}\\{file}.cs:line {line}",
    "rb": "/{directory}/{file}.rb:{line}:in `{name}'",
    "php": "Error in /{directory}/{file}.php:{line}\n#0 [internal function]: T->{name}()",
}


@settings(max_examples=150)
@given(fuzzed_texts, st.sampled_from(["", "\ud800"]))
def test_any_text_gets_a_ranking(polyglot_engine, text, surrogate):
    result = polyglot_engine.locate("Title", text + surrogate)
    assert result.files and all(0 <= file.score <= 1 for file in result.files)


@given(st.lists(fuzzed_texts, min_size=1, max_size=3))
def test_blanking_frames_preserves_offsets(texts):
    frames, blanked_texts = find_frames(texts)
    assert all((frame.path or frame.function) and "" not in frame.path for frame in frames)
    for text, blanked in zip(texts, blanked_texts, strict=True):
        assert all(
            character in (original, " ") for original, character in zip(text, blanked, strict=True)
        )


@given(st.sampled_from(sorted(FRAME_FORMATS)), names, names, names, st.integers(1, 10**6), names)
def test_formatted_frame_round_trips(extension, directory, file, name, line, prefix):
    trace = FRAME_FORMATS[extension].format(directory=directory, file=file, name=name, line=line)
    [frame], _ = find_frames(["".join(f"[{prefix}] {part}\n" for part in trace.split("\n"))])
    assert (frame.path[-1], frame.line, frame.function) == (f"{file}.{extension}", line, name)


@given(fuzzed_texts)
def test_passages_are_a_subsequence_of_the_markdown(text):
    characters = iter(text)
    assert all(
        character in characters for passage in split_passages(text) for character in passage.text
    )


@given(fuzzed_texts, st.sampled_from(["a.md", "a.yml"]))
def test_template_does_not_match_an_absent_line(content, path):
    templates = Templates({path: content})
    assert not templates.contains_line("qqq www")
    assert templates.strip_label("qqq: www") == "qqq: www"


@given(st.lists(st.integers(0, 3000), min_size=2, max_size=4), st.sampled_from(["", "v", "kiln-"]))
def test_version_matches_its_tag_only_after_the_project_name(numbers, prefix):
    version = ".".join(map(str, numbers))
    releases = Releases([prefix + version, f"{prefix}{version}-rc1"], {"kiln"}, [])
    assert find_release(f"kiln {version}", [], releases).tag == prefix + version
    assert find_release(f"Python {version}", [], releases) is None


@given(st.lists(names, min_size=2, max_size=5), st.sampled_from(["%s", "{}", "${a.b}", "%(x)5d"]))
def test_placeholders_split_a_message(words, placeholder):
    assert extract_message_fragments(f" '{placeholder}' ".join(words)) == words
