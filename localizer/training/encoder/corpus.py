"""One repository's mined reports and functions. The field names are stored in cache files."""

import json
import lzma
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple, Self

from localizer.core.storage import create_storage_error


class TrainingReport(NamedTuple):
    """Functions are given as indices into `Corpus.functions`."""

    texts: dict[str, str]  # By text format.
    positives: list[int]  # The changed functions.
    positive_ranks: list[int]  # Each positive's best rank in any first stage, starting at 1.
    siblings: list[int]  # Unchanged functions of the changed files.
    lexical_negatives: list[int]  # The first stage's top unchanged functions, best first.


class ValidationReport(NamedTuple):
    texts: dict[str, str]  # By text format.
    positives: list[int]
    files: list[int]  # The source files of its commit, as indices into `ValidationCorpus.files`.


@dataclass(frozen=True)
class Corpus:
    repo: str
    functions: dict[str, list[str]]  # By text format.

    def to_bytes(self) -> bytes:
        return lzma.compress(json.dumps(vars(self)).encode(), preset=3)

    @classmethod
    def read(cls, file: Path) -> Self:
        try:
            return cls(**json.loads(lzma.decompress(file.read_bytes())))
        except (OSError, lzma.LZMAError) as error:
            raise create_storage_error(error, file, "Delete it to mine it again.") from error


@dataclass(frozen=True)
class TrainingCorpus(Corpus):
    version_groups: list[int]  # Equal for functions with the same file name and qualified name.
    reports: list[TrainingReport]

    def __post_init__(self) -> None:
        self.reports[:] = map(TrainingReport._make, self.reports)  # JSON has only lists.


@dataclass(frozen=True)
class ValidationCorpus(Corpus):
    files: list[list[int]]  # The functions of each version of each file.
    reports: list[ValidationReport]

    def __post_init__(self) -> None:
        self.reports[:] = map(ValidationReport._make, self.reports)
