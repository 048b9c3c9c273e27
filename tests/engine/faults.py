"""Fault injection: corrupt files and a full disk."""

import random
import resource
from contextlib import contextmanager

from localizer import mirror
from tests.support.repos import git


def _replace_file(file, content):
    file.unlink(missing_ok=True)  # git's files are read-only.
    file.write_bytes(content)


def overwrite_file(file):
    _replace_file(file, random.Random(0).randbytes(2000))


def truncate_file(file):
    _replace_file(file, file.read_bytes()[: file.stat().st_size // 2])


def flip_file_bits(file):
    """Keep the size, the header and the checksum, which are all that git checks on opening."""
    content = file.read_bytes()
    offset = len(content) // 2
    _replace_file(
        file, content[:offset] + bytes(byte ^ 1 for byte in content[offset:-20]) + content[-20:]
    )


@contextmanager
def limit_file_size(max_bytes):
    previous_limits = resource.getrlimit(resource.RLIMIT_FSIZE)
    resource.setrlimit(resource.RLIMIT_FSIZE, (max_bytes, previous_limits[1]))
    try:
        yield
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, previous_limits)


def create_packed_mirror(repo, directory):
    mirror(repo.path.as_uri(), directory)
    git(directory, "repack", "-ad")
    return directory
