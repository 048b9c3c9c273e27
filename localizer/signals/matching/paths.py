"""Matches the paths, line numbers and permalinks in a report to files and functions."""

import re
from collections.abc import Callable, Iterable, Iterator, Sequence
from functools import lru_cache
from typing import NamedTuple

from localizer.core.literals import normalize_key
from localizer.index.definitions import Definition, find_overlapping_functions
from localizer.index.project import ProjectMetadata
from localizer.index.snapshot import Snapshot
from localizer.report.mentions import FileLink, PathMention
from localizer.report.paths import PathParts

# Takes a commit ID and a path. Returns None if the repository lacks either.
type DefinitionLoader = Callable[[str, str], list[Definition] | None]

MAX_SAME_NAME_COUNT = 50
_MAX_LINKS_LOADED = 8
_MIN_UNAMBIGUOUS_PARTS = 3
_MAX_PARTS = 40
_DEPENDENCY_PATTERNS = [
    re.compile(rf"(?:.*/)?{pattern}/(?P<inner>.+)", re.IGNORECASE)
    for pattern in (
        r"(?P<importable>site|dist)-packages(?:/[^/]+\.(?:egg|whl|zip))?",
        r"node_modules(?!.*/node_modules/)/(?P<package>(?:@[^/]+/)?[^/]+)",
        r"gems/(?P<package>[^/]+?)-(?:\d[^/]*|[0-9a-f]{12})",
        r"registry/src/[^/]+/(?P<package>[^/]+?)-\d[^/]*",
        r"git/checkouts/(?P<package>[^/]+)-[0-9a-f]{16}/[0-9a-f]+",
        r"(?!v\d+@)(?P<package>[^/@]+)(?:/v\d+)?@v\d[^/]*(?=/.*\.go$)",
        r"vendor/(?:git(?:hub|lab)\.com/)?[^/]+/(?P<package>[^/]+)(?=/.*\.go$)",
        r"vendor/(?P<package>[^/]+/[^/]+)(?=/.*\.php$)",
        r"\.julia/packages/(?P<package>[^/]+)/[^/]+",
        # Standard libraries and vendored projects.
        r"(?:lib(?:64)?/python[\d.]+t?|python[\d.-]*/lib|lib/ruby/\d[\d.]*"
        r"|rustc/[0-9a-f]{40}|(?:src/lib|library/)(?:core|std|alloc)(?=/.*\.rs$)|usr/include"
        r"|usr/(?:local|lib)/go[\d.-]*/src|sysdeps|vendor|(?:third|3rd)[-_]?party|_deps"
        r"|share/julia|nvim/runtime|zig/std)",
    )
]


class DependencyPath(NamedTuple):
    inner: PathParts  # The path inside the package.
    package: str | None  # None if the directory does not name it.
    is_importable: bool  # True in Python's site-packages, where `inner` is a full module path.


class PathMatch(NamedTuple):
    file: int
    length: int  # The number of trailing parts that match.
    covers_query: bool
    covers_file: bool


class PathHit(NamedTuple):
    file: int
    matched_path: str  # The suffix of the report's path that matches.
    functions: list[int]
    weight: float
    is_link: bool = False


@lru_cache(1024)
def parse_dependency_path(path: PathParts) -> DependencyPath | None:
    """Return None unless `path` is inside an installed package or a standard library."""
    text = "/".join(path[-_MAX_PARTS:])
    for pattern in _DEPENDENCY_PATTERNS:
        if match := pattern.fullmatch(text):
            groups = match.groupdict()
            inner = tuple(groups["inner"].split("/"))
            return DependencyPath(inner, groups.get("package"), "importable" in groups)
    return None


def find_suffix_matches(path: Sequence[str], snapshot: Snapshot) -> list[PathMatch]:
    """Return the files that have the most trailing parts in common with `path`."""
    files = snapshot.find_files_by_suffix(path[-2:]) if len(path) > 1 else []
    if not files and len(files := snapshot.find_files_by_suffix(path[-1:])) > MAX_SAME_NAME_COUNT:
        # A name as common as `__init__.py` can only match the file in the root directory.
        files = [snapshot.index_by_path[path[-1]]] if path[-1] in snapshot.index_by_path else []
    return select_longest_matches(compare_suffix(path, file, snapshot) for file in files)


def select_longest_matches(matches: Iterable[PathMatch]) -> list[PathMatch]:
    nonempty = [match for match in matches if match.length]
    max_length = max((match.length for match in nonempty), default=0)
    return [match for match in nonempty if match.length == max_length][:MAX_SAME_NAME_COUNT]


def compare_suffix(query: Sequence[str], file: int, snapshot: Snapshot) -> PathMatch:
    file_parts, length = snapshot.paths[file].split("/"), 0
    for part, file_part in zip(reversed(query), reversed(file_parts), strict=False):
        # An unquoted path is parsed back to the previous space, which can be inside a name.
        if part != file_part and not (length == len(query) - 1 and file_part.endswith(f" {part}")):
            break
        length += 1
    return PathMatch(file, length, length == len(query), length == len(file_parts))


def match_paths(
    mentions: Sequence[PathMention], snapshot: Snapshot, project: ProjectMetadata
) -> Iterator[PathHit]:
    for mention in mentions:
        path, lines = mention.path, mention.lines
        matches = find_suffix_matches(path, snapshot)
        for file, length, covers_query, covers_file in matches:
            # `other/utils.py` does not match `lib/utils.py`.
            is_specific = length > 1 or covers_query or covers_file
            if is_specific and not _is_in_dependency(path, length, project):
                functions = snapshot.find_functions_at(file, *lines) if lines else []
                weight = mention.weight / len(matches)
                yield PathHit(file, "/".join(path[-length:]), functions, weight)


def match_links(
    links: Sequence[FileLink],
    snapshot: Snapshot,
    project: ProjectMetadata,
    load_definitions: DefinitionLoader,
) -> Iterator[PathHit]:
    """A permalink's line numbers refer to its own commit, so its functions are mapped by name."""
    link_count = 0
    for link in links:
        ref, *parts = link.ref_and_path
        for file, _, covers_query, covers_file in find_suffix_matches(parts, snapshot):
            if not covers_file:
                continue
            path, link_count = snapshot.paths[file], link_count + 1
            linked = load_definitions(ref, path) if link_count <= _MAX_LINKS_LOADED else None
            is_project = linked is not None or normalize_key(link.repository) in project.names
            if not is_project and not (covers_query and len(parts) >= _MIN_UNAMBIGUOUS_PARTS):
                continue
            functions = snapshot.find_functions_at(file, *link.lines) if link.lines else []
            if link.lines and linked is not None:
                names = {linked[i].name for i in find_overlapping_functions(linked, *link.lines)}
                indices = snapshot.get_function_indices(file).tolist()
                named = [index for index in indices if snapshot.get_definition(index).name in names]
                # The line numbers select among overloads.
                functions = [index for index in named if index in functions] or named
            yield PathHit(file, path, functions, 1.0, is_link=True)


def _is_in_dependency(path: PathParts, match_length: int, project: ProjectMetadata) -> bool:
    dependency = parse_dependency_path(path)
    if not dependency or match_length > len(dependency.inner) + 1:
        return False
    can_be_project = dependency.is_importable or project.publishes_package(dependency.package)
    return match_length < len(dependency.inner) or not can_be_project
