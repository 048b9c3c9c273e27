"""semble and sentence-transformers, in an environment of their own.

semble's tree-sitter conflicts with Localizer's, and their libraries would slow its imports.
"""

import os
import sys
from importlib.metadata import version
from pathlib import Path

from benchmarks.speed.measure import run_command

_REQUIREMENTS = ("semble>=0.7", "tokenizers<1", "sentence-transformers")
SEMBLE_RUNNER = Path(__file__).with_name("run_semble.py")


class Peers:
    def __init__(self, work_directory: Path) -> None:
        self.work_directory = work_directory
        self.python = work_directory / "peers/bin/python"
        self._model = work_directory / "semble-model"
        if not (marker_file := work_directory / "peers/installed").exists():
            run_command(sys.executable, "-m", "venv", work_directory / "peers")
            pip = (self.python, "-m", "pip", "install")
            run_command(*pip, f"torch=={version('torch').partition('+')[0]}")
            run_command(*pip, *_REQUIREMENTS)
            marker_file.touch()

    def prepare_model(self) -> str:
        """Save semble's model, and return the peers' versions."""
        return run_command(self.python, SEMBLE_RUNNER, "prepare", self._model).strip()

    def build_semble_environment(self, cache: Path) -> dict[str, str | Path]:
        return {
            "SEMBLE_MODEL_NAME": self._model,
            "SEMBLE_CACHE_LOCATION": cache,
            "SEMBLE_INDEX_WORKERS": str(os.cpu_count()),  # Faster than its default of four.
        }
