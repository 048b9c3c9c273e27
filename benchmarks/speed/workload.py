"""A repository under measurement, and the setup that the benchmarks share."""

import shutil
import sys
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from tempfile import mkdtemp

import numpy as np

from benchmarks.speed.measure import ProcessUsage, measure_process, run_command, time_call
from benchmarks.speed.peers import SEMBLE_RUNNER, Peers
from localizer import Encoder, Localizer
from localizer.core.issues import PastIssue
from localizer.encoding.encoder import Vectors
from localizer.git.objects import ObjectStore
from localizer.git.repository import Repository

COMMAND = Path(sys.executable).with_name("localizer")
RUN_COUNT = 3


class RandomEncoder(Encoder):
    """Random vectors under the real model's identity. Flat search costs the same on any values."""

    def embed(self, texts: Sequence[str], max_tokens: int) -> Vectors:
        vectors = np.random.default_rng(len(texts[0])).standard_normal((len(texts), self.dimension))
        return (vectors / np.linalg.norm(vectors, axis=1, keepdims=True)).astype(np.float16)


@dataclass
class Workload:
    clone: Path
    reports: list[PastIssue]
    temp_directory: Path
    peers: Peers

    @cached_property
    def texts(self) -> list[str]:
        return [f"{report.title}\n{report.body}" for report in self.reports]

    def run_git(self, *arguments: str) -> str:
        return run_command("git", "-C", self.clone, *arguments).strip()

    def create_directory(self, source: Path | None = None) -> Path:
        directory = Path(mkdtemp(dir=self.temp_directory))
        return shutil.copytree(source, directory, dirs_exist_ok=True) if source else directory

    def measure_index(self, home: Path, ref: str = "HEAD") -> ProcessUsage:
        arguments = ("index", "--no-embeddings", "--repo", self.clone, "--ref", ref)
        return measure_process(COMMAND, *arguments, LOCALIZER_HOME=home)

    def measure_locate(self, home: Path, text: str, idle_seconds: int = 0) -> ProcessUsage:
        arguments = ("locate", "--repo", self.clone, "--ref", "HEAD", "--", text)
        environment = {"LOCALIZER_HOME": home, "LOCALIZER_IDLE_SECONDS": str(idle_seconds)}
        return measure_process(COMMAND, *arguments, **environment)

    def time_warm_queries(
        self, home: Path, encoder: Encoder, ref: str | None = "HEAD"
    ) -> list[float]:
        engine = Localizer(self.clone, home=home, encoder=encoder)
        engine.locate("Loads the encoder and the index")
        return [time_call(engine.locate, report.title, report.body, ref) for report in self.reports]

    def measure_semble(self, *arguments: str | Path) -> ProcessUsage:
        """Measure the command `arguments` with an empty semble cache."""
        return measure_process(
            *arguments, **self.peers.build_semble_environment(self.create_directory())
        )

    @cached_property
    def semble_index_seconds(self) -> float:
        command = (self.peers.python, SEMBLE_RUNNER, "index", self.tree)
        return float(np.median([self.measure_semble(*command).seconds for _ in range(RUN_COUNT)]))

    @cached_property
    def objects(self) -> ObjectStore:
        return ObjectStore(Repository(self.clone), self.create_directory())

    @cached_property
    def tree(self) -> Path:
        """A checkout of the head, since semble reads files from disk."""
        tree = self.create_directory()
        blobs = self.objects.read_tree(self.run_git("rev-parse", "HEAD"))
        contents = self.objects.read_blobs(set(blobs.values()))
        for path, blob in blobs.items():
            if blob in contents and (file := (tree / path).resolve()).is_relative_to(tree):
                file.parent.mkdir(parents=True, exist_ok=True)
                file.write_bytes(contents[blob])
        return tree

    @cached_property
    def indexed_home(self) -> Path:
        """A home with the head indexed but not embedded. Copy it before modifying it."""
        self.measure_index(home := self.create_directory())
        return home

    @cached_property
    def embedded_home(self) -> Path:
        home = self.create_directory(self.indexed_home)
        Localizer(self.clone, home=home, encoder=RandomEncoder()).index()
        return home
