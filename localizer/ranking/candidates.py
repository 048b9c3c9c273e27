"""The input of the learned stages for one report. It references no index, so it can be cached."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from localizer.core.arrays import IntArray

# Increment this when retrieval gives different values for the same input. That invalidates cached
# examples and learned models.
FEATURE_VERSION = 2

Matrix = NDArray[np.float32]
Columns = dict[str, NDArray[np.float16]]


@dataclass(frozen=True)
class Candidates:
    """The retrieved files, by descending weighted sum."""

    paths: list[str]
    signals: Columns  # From 0 to 1, where 1 is the commit's maximum.
    max_scores: dict[str, float]  # Each signal's maximum raw score.
    co_change_counts: NDArray[np.uint8]  # The number of commits that changed both files.
    uses: NDArray[np.uint8]  # Names that the row's file uses and only the column's file defines.
    title: str
    body: str
    statistics: dict[str, float]  # Counts that describe the report and the repository.


@dataclass(frozen=True)
class FunctionCandidates:
    file_indices: IntArray  # Indices into `Candidates.paths`.
    signals: Columns

    def find_rows(self, files: IntArray) -> IntArray:
        """Return the rows of the functions in `files`, file by file."""
        return np.concatenate([np.flatnonzero(self.file_indices == file) for file in files])

    def select_files(self, files: IntArray) -> FunctionCandidates:
        rows = self.find_rows(files)
        signals = {name: values[rows] for name, values in self.signals.items()}
        return FunctionCandidates(self.file_indices[rows], signals)
