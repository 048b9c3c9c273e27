"""Runs the subcommand that the command line names."""

import atexit
import gc
import os
import sys
from collections.abc import Sequence

from localizer.cli.arguments import parse_arguments
from localizer.core.errors import LocalizerError
from localizer.core.progress import quiet_model_libraries
lazy from localizer.cli import evaluate, index, learn, locate, mcp, train_encoder

_EXIT_INTERRUPTED = 130


def main(argv: Sequence[str] | None = None) -> int:
    arguments = parse_arguments(argv)
    quiet_model_libraries()
    # Importing torch creates many long-lived objects. Scanning them for cycles, during the run
    # and again at exit, would take a third of the time.
    gc.set_threshold(500_000)
    atexit.register(_skip_final_collection)
    os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")  # Its idle threads busy-wait.
    try:
        match arguments.command:  # A dict of these modules would import all of them.
            case "locate":
                return locate.run_locate(arguments)
            case "index":
                return index.run_index(arguments)
            case "mcp":
                return mcp.run_mcp(arguments)
            case "learn":
                return learn.run_learn(arguments)
            case "evaluate":
                return evaluate.run_evaluate(arguments)
            case _:
                return train_encoder.run_train_encoder(arguments)
    except LocalizerError as error:
        print(f"localizer: {error}", file=sys.stderr)
        return 1
    except KeyboardInterrupt:
        return _EXIT_INTERRUPTED
    except BrokenPipeError:
        # The pipe was closed, as by `| head`. The flush at exit would raise the error again.
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        return 1


def _skip_final_collection() -> None:
    # Triton, which transformers loads with a CUDA build of torch, reports frozen objects as leaks.
    if "triton" not in sys.modules:
        gc.freeze()
