"""Parses source files in a child process, so that a crash or a timeout affects only one file."""

import atexit
import os
import pickle
import signal
import subprocess
from collections import defaultdict
from collections.abc import Generator, Sequence
from contextlib import suppress
from typing import IO, NamedTuple, cast

from localizer.core.child_process import build_python_command
from localizer.core.errors import LocalizerError
from localizer.index.definitions import Definition, ParsedDefinition
from localizer.index.parser_process import TIMEOUT_SIGNAL

MAX_PARSE_SECONDS = 20
# With lazy imports, the child does not load what `localizer/__init__.py` exports.
_INTERPRETER_OPTIONS = ("-I", "-S", "-X", "lazy_imports=all")


class ParseRequest(NamedTuple):
    source: bytes
    language: str  # A key of `LANGUAGES_BY_NAME`.
    with_literals: bool = False


class ParseResult(NamedTuple):
    definitions: Sequence[ParsedDefinition] = ()
    literals: Sequence[tuple[int, bytes]] = ()
    failure: str | None = None  # Why the file was not parsed.


def parse_sources(requests: Sequence[ParseRequest]) -> Generator[ParseResult]:
    """Yield a result for each of `requests`, in order. The child parses ahead of the caller."""
    index, retried_index = 0, None
    while index < len(requests):
        parser = _acquire_parser()
        try:
            with suppress(EOFError, pickle.UnpicklingError, BrokenPipeError):
                parser.send_requests(requests[index:])
                while True:
                    result = parser.read_result()
                    index += 1
                    if index == len(requests):
                        break
                    yield result
        except BaseException:
            parser.close()
            raise
        if index == len(requests):
            _release_parser(parser)  # Before the last `yield`, which the caller need not resume.
            yield result
        elif (signal_number := parser.wait_for_signal()) == TIMEOUT_SIGNAL:
            index += 1
            yield ParseResult(failure=f"parsing took over {MAX_PARSE_SECONDS} s of CPU time")
        elif retried_index == index:
            index += 1
            yield ParseResult(failure=f"the parser crashed ({signal.strsignal(signal_number)})")
        else:
            # An earlier file may have corrupted its memory, or another process killed it.
            retried_index = index


def format_parse_failure(path: str, failure: str) -> str:
    return f"{path!r} is indexed without its functions: {failure}."


class _ParserProcess:
    def __init__(self) -> None:
        function = "localizer.index.parser_process:serve_requests"
        self._process = subprocess.Popen(
            build_python_command(function, options=_INTERPRETER_OPTIONS),
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            cwd="/",
            process_group=0,  # The parent handles Ctrl-C.
        )
        self._input = cast(IO[bytes], self._process.stdin)
        self._output = cast(IO[bytes], self._process.stdout)

    def send_requests(self, requests: Sequence[ParseRequest]) -> None:
        pickle.dump((MAX_PARSE_SECONDS, list(map(tuple, requests))), self._input)
        self._input.flush()

    def read_result(self) -> ParseResult:
        reply = pickle.load(self._output)
        if isinstance(reply, str):
            return ParseResult(failure=f"the parser raised {reply}")
        rows, literals = reply
        definitions = [ParsedDefinition(Definition(*fields), *docs) for fields, *docs in rows]
        return ParseResult(definitions, literals)

    def wait_for_signal(self) -> int:
        """Return the signal that terminated the process, after it has closed its pipes."""
        exit_status = self._process.wait()
        self.close()
        if exit_status >= 0:
            raise LocalizerError(
                f"The parser process exited with status {exit_status}. "
                "Reinstall Localizer and its tree-sitter packages."
            )
        return -exit_status

    def close(self) -> None:
        self._process.kill()
        self._process.wait()
        self._output.close()
        with suppress(BrokenPipeError):
            self._input.close()


# By process id, since a forked process must not use its parent's.
_idle_parsers: defaultdict[int, list[_ParserProcess]] = defaultdict(list)


def _acquire_parser() -> _ParserProcess:
    with suppress(IndexError):
        return _idle_parsers[os.getpid()].pop()
    return _ParserProcess()


def _release_parser(parser: _ParserProcess) -> None:
    """Keep one idle process, which has its queries compiled."""
    if idle_parsers := _idle_parsers[os.getpid()]:
        parser.close()
    else:
        idle_parsers.append(parser)


@atexit.register
def _close_idle_parsers() -> None:
    for parser in _idle_parsers.pop(os.getpid(), []):
        parser.close()
