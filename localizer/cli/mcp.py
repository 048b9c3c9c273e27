"""`localizer mcp`."""

import threading
from argparse import Namespace
from contextlib import suppress

from localizer.api import Localizer
from localizer.core.errors import LocalizerError
from localizer.serving.engine_cache import EngineCache
from localizer.serving.mcp_server import create_server


def run_mcp(arguments: Namespace) -> int:
    engines, llm = EngineCache(), not arguments.no_llm

    def load_engine() -> None:
        with suppress(LocalizerError):  # The first call reports it, where the agent can read it.
            engines.call(arguments.repo, llm, Localizer.load)

    threading.Thread(target=load_engine, daemon=True).start()
    create_server(arguments.repo, engines, llm).run()
    return 0
