"""A parser crash or timeout removes the functions of one file, and of no other."""

import os
import signal
import subprocess
import sys

import pytest

from localizer import LocalizerError
from localizer.index import parser_client
from localizer.index.parser_client import ParseRequest, parse_sources
from tests.support.repos import SHOP, get_file_paths

CRASHING_PYTHON = "".join(f"{' ' * depth}if x == 'a':\n" for depth in range(520))
CRASHING_PYTHON += f"{' ' * 520}y = 'kettle'\n"
SLOW_JAVA = 'class Slow { String kettle() { return "a"\n' + '+ "b"\n' * 120_000 + "; } }\n"
VALID_REQUEST = ParseRequest(b"def f(): pass\n", "python")


def list_names(requests):
    return [[p.definition.name for p in result.definitions] for result in parse_sources(requests)]


@pytest.mark.parametrize(
    ("path", "content", "cause"),
    [("shop/deep.py", CRASHING_PYTHON, "crashed"), ("shop/Slow.java", SLOW_JAVA, "over 0.5 s")],
    ids=["crash", "timeout"],
)
def test_failure_affects_one_file_and_is_logged_once(
    localizer, shop, monkeypatch, caplog, path, content, cause
):
    monkeypatch.setattr(parser_client, "MAX_PARSE_SECONDS", 0.5)
    shop.commit({path: content})
    result = localizer(shop).locate("kettle", top=100)
    assert get_file_paths(result)[0] == path
    assert {method.path for method in result.methods} == {p for p in SHOP if p.endswith(".py")}
    [warning] = caplog.messages
    assert path in warning and cause in warning

    tasks = []
    assert (
        localizer(shop, progress=lambda *args: tasks.append(args)).locate("kettle", top=100)
        == result
    )
    assert (tasks, caplog.messages) == ([], [warning])


def test_each_crash_in_a_process_pool_is_logged(shop):
    padding = "# Enough text for the files to be parsed by a process pool.\n" * 8000
    shop.commit({f"deep{n}.py": f"{CRASHING_PYTHON}{padding}# {n}\n" for n in range(2)})
    command = [sys.executable, "-m", "localizer", "index", "--no-embeddings", "--repo", shop]
    process = subprocess.run(command, capture_output=True, text=True, check=True)
    warnings = [line for line in process.stderr.splitlines() if "crashed" in line]
    assert [line.split()[0] for line in warnings] == ["'deep0.py'", "'deep1.py'"]


def test_a_killed_parser_is_replaced():
    assert list_names([VALID_REQUEST]) == [["f"]]
    [parser] = parser_client._idle_parsers[os.getpid()]
    parser._process.send_signal(signal.SIGKILL)
    assert list_names([VALID_REQUEST] * 2) == [["f"], ["f"]]


def test_unread_results_do_not_reach_the_next_caller():
    results = parse_sources([VALID_REQUEST] * 3)
    next(results)
    results.close()
    assert list_names([ParseRequest(b"def g(): pass\n", "python")]) == [["g"]]


def test_a_missing_grammar_is_an_error_and_not_a_failure_of_the_file():
    with pytest.raises(LocalizerError, match="exited with status 1"):
        list_names([ParseRequest(b"", "no such language")])
