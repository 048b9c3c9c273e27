"""The child process that runs tree-sitter. `parser_client.py` starts it.

It reads a pickled `(timeout_seconds, requests)` from standard input, and writes one pickled reply
for each request: a `(definitions, literals)` pair, or the name of the exception that was raised.
"""

import gc
import pickle
import resource
import signal
import sys
from contextlib import suppress

from localizer.index.definitions import compile_language, parse_source
from localizer.index.languages import LANGUAGES_BY_NAME

TIMEOUT_SIGNAL = signal.SIGPROF


def serve_requests() -> None:
    """Reply to requests until standard input is closed."""
    gc.disable()
    resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
    # The default action terminates the process even inside C code. The parent may ignore these.
    for signal_number in (TIMEOUT_SIGNAL, signal.SIGPIPE):
        signal.signal(signal_number, signal.SIG_DFL)
    signal.pthread_sigmask(signal.SIG_SETMASK, ())
    with suppress(EOFError, pickle.UnpicklingError):  # The parent has exited.
        while True:
            timeout_seconds, requests = pickle.load(sys.stdin.buffer)
            for request in requests:
                sys.stdout.buffer.write(pickle.dumps(_build_reply(timeout_seconds, *request)))
                sys.stdout.buffer.flush()


def _build_reply(
    timeout_seconds: float, source: bytes, language_name: str, with_literals: bool
) -> object:
    language = LANGUAGES_BY_NAME[language_name]
    if not language.lexer:
        compile_language(language, with_literals)  # A missing grammar is not an error in `source`.
    # This timer counts CPU time, so the load on the machine does not change the result.
    signal.setitimer(signal.ITIMER_PROF, timeout_seconds)
    try:
        parsed, literals = parse_source(source, language, with_literals=with_literals)
    except Exception as error:
        return type(error).__name__
    finally:
        signal.setitimer(signal.ITIMER_PROF, 0)
    # Plain tuples are pickled several times faster than named ones.
    return [(tuple(definition), *docs) for definition, *docs in parsed], literals
