"""Matches stack frames to the project's files and functions, by path suffix, package and symbol.

A dependency can have a file or class of the same name, so a name alone is never sufficient.
"""

import re
from collections.abc import Sequence
from functools import cache
from posixpath import dirname, splitext
from typing import NamedTuple

from localizer.core.literals import normalize_key
from localizer.index.project import ProjectMetadata
from localizer.index.snapshot import Snapshot
from localizer.report.paths import PathParts
from localizer.report.traces.frame import Frame, Runtime
from localizer.signals.matching.paths import (
    MAX_SAME_NAME_COUNT,
    DependencyPath,
    PathMatch,
    compare_suffix,
    find_suffix_matches,
    parse_dependency_path,
    select_longest_matches,
)

type _Location = tuple[int, int | None]  # A file index, and a function index if known.

_MAX_RANK = 200
_MAX_SOURCES_READ = 40
_MAX_UNQUALIFIED_MATCHES = 3
_GENERIC_DIRECTORIES = frozenset({"src", "lib", "app", "source", "include", "internal", "pkg"})
_BUILD_OUTPUT = re.compile(
    r"(?:.*/)?(?:dist|build|out|lib|esm?|cjs)(?:-\w+)?/(?P<inner>.+?)(?:\.(?:min|esm|cjs))?\.[cm]?js"
)
_DECLARED_PACKAGE = re.compile(r"^\W{0,8}(?:<\?php\s+)?(?:package|namespace)\s+([\w.\\]+)", re.M)
_RUNTIME_PACKAGES = frozenset({"std", "core", "alloc"})
_MODULE_SEPARATOR = re.compile(r"[/.]")


class FrameHit(NamedTuple):
    rank: int  # 1-based, among the frames that are in the repository.
    file: int
    function: int | None
    frame: Frame


def match_frames(
    frames: Sequence[Frame], snapshot: Snapshot, project: ProjectMetadata
) -> list[FrameHit]:
    matcher = _FrameMatcher(snapshot, project)
    hits: list[FrameHit] = []
    rank = 1
    for frame in frames:
        locations = [] if frame.is_system else matcher.find_locations(frame)
        hits += [FrameHit(rank, file, function, frame) for file, function in locations]
        # A vendored or generated frame does not lower the rank of the next project frame.
        rank += any(file < snapshot.indexed_file_count for file, _ in locations)
        if rank > _MAX_RANK:
            break
    return hits


class _FrameMatcher:
    def __init__(self, snapshot: Snapshot, project: ProjectMetadata) -> None:
        self._snapshot, self._project = snapshot, project
        self._match_suffix = cache(lambda path: find_suffix_matches(path, snapshot))
        self._get_definitions = cache(self._group_definitions_by_file)
        self._packages: dict[int, PathParts] = {}

    def find_locations(self, frame: Frame) -> list[_Location]:
        project = self._project
        if frame.package and project.packages and not project.publishes_package(frame.package):
            return []
        if frame.runtime is Runtime.JVM:
            files = self._find_class_files(frame)
        elif not frame.path:
            return self._find_by_symbol(frame)
        else:
            files = [m.file for m in self._match_suffix(frame.path) if self._is_in_file(frame, m)]
            is_indexed = any(file < self._snapshot.indexed_file_count for file in files)
            can_be_built = frame.runtime is Runtime.JAVASCRIPT and not is_indexed
            if can_be_built and (sources := self._find_build_sources(frame)):
                return sources
        locations = [(file, self._find_function(frame, file)) for file in files]
        # Among files of the same name, prefer those with the function, and then with its line.
        defining = [(file, function) for file, function in locations if function is not None]
        containing = [pair for pair in defining if not self._compute_distance(pair[1], frame.line)]
        return [*(containing or defining or locations)]

    def _is_in_file(self, frame: Frame, match: PathMatch) -> bool:
        """Return whether `frame` is in the file of `match`, and not in a dependency's file."""
        file, length, covers_query, covers_file = match
        parts = tuple(self._snapshot.paths[file].split("/"))
        shares_directory = bool(set(parts[-length:-1]) - _GENERIC_DIRECTORIES)
        if (dependency := parse_dependency_path(frame.path)) and not parse_dependency_path(parts):
            inner = dependency.inner
            # A build can install `src/` under the package's name.
            is_renamed = dependency.is_importable and self._project.publishes_package(inner[0])
            if length < len(inner) - is_renamed:
                return False
            if not dependency.is_importable:
                is_confirmed = shares_directory or self._find_by_name(frame, file) is not None
                return self._is_project_package(dependency, is_confirmed and covers_file)
            # `json.decoder` does not import `app/json/decoder.py` if `app` is a package.
            parent = "/".join([*parts[: -len(inner)], "__init__.py"])
            if not is_renamed and "/" in parent and parent in self._snapshot.index_by_path:
                return False
            if length > 1:
                return True
        if len(frame.path) == 1 and not covers_file and not frame.function:
            # Python prints a bare file name only for a script in the working directory.
            return frame.runtime is not Runtime.PYTHON and len(self._match_suffix(frame.path)) == 1
        is_complete = covers_file or covers_query
        if not frame.function:
            return is_complete or shares_directory
        if (function := self._find_by_name(frame, file)) is None:
            return (is_complete and shares_directory) or (covers_file and covers_query)
        return is_complete or length > 1 or not self._compute_distance(function, frame.line)

    def _is_project_package(self, dependency: DependencyPath, default: bool) -> bool:
        """`default` applies if no manifest names the project's packages."""
        is_unknown = bool(dependency.package) and not self._project.packages
        return self._project.publishes_package(dependency.package) or (is_unknown and default)

    def _find_build_sources(self, frame: Frame) -> list[_Location]:
        """Map `dist/view.js` to `src/view.ts`. The frame's line number does not apply there."""
        dependency = parse_dependency_path(frame.path)
        output = _BUILD_OUTPUT.fullmatch("/".join(dependency.inner if dependency else frame.path))
        if not output or (dependency and not self._is_project_package(dependency, default=True)):
            return []
        # In a monorepo, the parents of the build directory identify the package.
        parents = output.string[: output.start("inner")].split("/")[:-2]
        if dependency and dependency.package:
            parents.insert(0, dependency.package.rpartition("/")[2])
        paths = (tuple(f"{output['inner']}{end}".split("/")) for end in frame.runtime.extensions)
        matches = select_longest_matches(
            compare_suffix((*parents, "src", *path), match.file, self._snapshot)
            for path in paths
            for match in self._match_suffix(path)
            if match.covers_query
        )
        frame = frame._replace(line=None)
        locations = [(match.file, self._find_function(frame, match.file)) for match in matches]
        if any(function is not None for _, function in locations):
            return locations
        if dependency and not self._is_project_package(dependency, default=False):
            return []
        return self._find_by_symbol(frame) or locations  # A bundle combines many source files.

    def _find_class_files(self, frame: Frame) -> list[int]:
        split = next((i for i, name in enumerate(frame.owners) if not name[0].islower()), -1)
        package, class_name = frame.owners[:split], frame.owners[split]
        stem = class_name.removesuffix("Kt")
        names = frame.path or [stem + extension for extension in frame.runtime.extensions]
        files = [file for name in names for file in self._snapshot.find_files_by_suffix([name])]
        if not files and not frame.path:
            files = self._find_defining_files(class_name, frame)
        if not package:
            return files[:MAX_SAME_NAME_COUNT]
        directory, paths = f"/{'/'.join(package)}", self._snapshot.paths
        # In Kotlin and Scala a package need not be a directory, and shading adds a prefix to it.
        return [file for file in files if f"/{dirname(paths[file])}".endswith(directory)] or [
            file
            for file in files
            if (declared := self._read_package(file)) and package[-len(declared) :] == declared
        ]

    def _find_by_symbol(self, frame: Frame) -> list[_Location]:
        if not frame.function or frame.function == "main":
            return []
        owner_counts = {
            (file, function): self._count_matching_owners(frame, function)
            for file in self._find_defining_files(frame.function, frame)
            if (function := self._find_by_name(frame, file)) is not None
            and self._matches_owners(frame, function)
        }
        if not frame.owners and len(owner_counts) > _MAX_UNQUALIFIED_MATCHES:
            return []
        max_count = max(owner_counts.values(), default=0)
        return [location for location, count in owner_counts.items() if count == max_count]

    def _matches_owners(self, frame: Frame, function: int) -> bool:
        """The innermost owner must be that of `function`, and the outermost in the project."""
        classes = self._snapshot.get_definition(function).name.split(".")[:-1]
        if not frame.owners:
            return not classes
        file, root = int(self._snapshot.file_indices[function]), frame.owners[0]
        stem, extension = splitext(self._snapshot.paths[file])
        modules = _MODULE_SEPARATOR.split(stem)
        if self._project.publishes_package(root) and len(frame.owners) == 1:
            return not classes or classes[-1] == root
        if frame.owners[-1] not in (classes[-1:] or modules[-2:]):
            return False
        if root in classes or len(frame.owners) == 1 or self._project.publishes_package(root):
            return True
        if declared := self._read_package(file):
            return frame.owners[: len(declared)] == declared
        if root in _RUNTIME_PACKAGES:
            return False
        # Only the manifest contains a crate's name.
        is_unnamed_crate = extension == ".rs" and not self._project.packages
        return is_unnamed_crate or normalize_key(root) in map(normalize_key, modules)

    def _count_matching_owners(self, frame: Frame, function: int) -> int:
        path = self._snapshot.paths[self._snapshot.file_indices[function]]
        parts = _MODULE_SEPARATOR.split(f"{path}/{self._snapshot.get_definition(function).name}")
        return len(set(frame.owners).intersection(parts[:-1]))

    def _find_function(self, frame: Frame, file: int) -> int | None:
        """The name has priority over the line, because the trace can be from another version."""
        function = self._find_by_name(frame, file)
        if function is not None or frame.line is None:
            return function
        return next(iter(self._snapshot.find_functions_at(file, frame.line, frame.line)), None)

    def _find_by_name(self, frame: Frame, file: int) -> int | None:
        def compute_mismatch(function: int) -> tuple[bool, int]:
            owner = tuple(self._snapshot.get_definition(function).name.split(".")[-2:-1])
            return owner != frame.owners[-1:] != (), self._compute_distance(function, frame.line)

        indices = self._get_definitions(frame.function).get(file, []) if frame.function else []
        functions = [index for index in indices if self._snapshot.is_function[index]]
        # Reversed, so that the innermost of nested functions wins a tie.
        return min(reversed(functions), key=compute_mismatch, default=None)

    def _find_defining_files(self, name: str, frame: Frame) -> list[int]:
        snapshot, files = self._snapshot, list(definitions := self._get_definitions(name))
        if len(files) > MAX_SAME_NAME_COUNT:  # Such as `new` or `Dispose`: search by owner instead.
            owner = "".join(frame.owners[-1:])
            modules = snapshot.files_by_module.get(owner.lower(), ())
            owner_files = dict.fromkeys([*self._get_definitions(owner), *modules])
            files = [file for file in owner_files if file in definitions]
        files = [file for file in files if snapshot.paths[file].endswith(frame.runtime.extensions)]
        return files[:MAX_SAME_NAME_COUNT]

    def _group_definitions_by_file(self, name: str) -> dict[int, list[int]]:
        by_file: dict[int, list[int]] = {}
        for index in self._snapshot.find_definitions(name):
            by_file.setdefault(int(self._snapshot.file_indices[index]), []).append(index)
        return by_file

    def _compute_distance(self, function: int, line: int | None) -> int:
        definition = self._snapshot.get_definition(function)
        return max(definition.start_line - (line or 0), (line or 0) - definition.end_line, 0)

    def _read_package(self, file: int) -> PathParts:
        """Return the package or namespace that `file` declares, or an empty tuple."""
        path = self._snapshot.paths[file]
        if file not in self._packages and len(self._packages) < _MAX_SOURCES_READ:
            is_native = path.endswith(Runtime.NATIVE.extensions)
            match = None if is_native else _DECLARED_PACKAGE.search(self._project.read_text(path))
            self._packages[file] = tuple(re.findall(r"\w+", match[1])) if match else ()
        return self._packages.get(file, ())
