"""`localizer index`."""

from argparse import Namespace

from localizer.core.stderr_progress import StderrProgress
from localizer.index.indexer import Indexer
lazy from localizer.api import Localizer  # Its import takes as long as a small index update.


def run_index(arguments: Namespace) -> int:
    with StderrProgress() as progress:
        if arguments.no_embeddings:
            indexer = Indexer(arguments.repo, None, progress)
            indexer.index_commit(commit := indexer.repository.resolve_commit(arguments.ref))
        else:
            commit = Localizer(arguments.repo, progress=progress).index(arguments.ref)
    print(f"Indexed {commit}")
    return 0
