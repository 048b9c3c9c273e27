"""A project's names, packages and issue templates at one commit."""

import json
import re
import tomllib
from collections import Counter
from collections.abc import Iterable, Iterator
from contextlib import suppress
from functools import cached_property
from posixpath import basename

from localizer.core.literals import normalize_key
from localizer.git.attributes import LinguistAttributes
from localizer.git.log import COMMIT_ID
from localizer.git.objects import ObjectStore
from localizer.index.file_kinds import FileRole, classify_path
from localizer.report.templates import TEMPLATE_PATH, Templates

_MAX_TEMPLATE_BYTES = 1 << 16
_MAX_FILE_COUNT = 1000
_NAME = r"([\w.-]{1,100})"
_NAME_PATTERNS = {
    "setup.py": rf"""\bname ?= ?["']{_NAME}""",
    "setup.cfg": rf"(?m)^name ?= ?{_NAME}",
    "go.mod": r"(?m)^module \"?(?:\S{1,200}?/)??([\w.-]+?)(?:[/.]v\d+)?\"?\s*$",
    "pom.xml": rf"(?s)\A(?:.*</parent>)?.*?<artifactId>{_NAME}",
    "settings.gradle": rf"""rootProject\.name ?= ?["']{_NAME}""",
    "settings.gradle.kts": rf'rootProject\.name ?= ?"{_NAME}',
    "CMakeLists.txt": rf"(?im)^project ?\( ?{_NAME}",
    "Package.swift": rf'\bname: ?"{_NAME}',
    "mix.exs": rf"(?:\bapp:|@app) :{_NAME}",
    "pubspec.yaml": rf"""(?m)^name: *["']?{_NAME}""",
    "Project.toml": rf'(?m)^name ?= ?"{_NAME}',
    "DESCRIPTION": rf"(?m)^Package: *{_NAME}",
    "dune-project": rf"\(name {_NAME}",
    "project.clj": rf"\(defproject (?:[\w.-]{{1,100}}/)?{_NAME}",
    "build.zig.zon": rf'\.name = [."]{_NAME}',
}
_MANIFESTS = {*_NAME_PATTERNS, "package.json", "composer.json", "pyproject.toml", "Cargo.toml"}
_NAME_IN_FILENAME = re.compile(
    r"(?:.*/)?([^/]+)\.(?:gemspec|podspec|sln|[cf]sproj|cabal|opam|app\.src)"
)
_PYTHON_PACKAGE = re.compile(r"(?:src/|lib/|python/)?(\w+)/(?:.+/)?__init__\.py")
_README = re.compile(r"readme(?:\.\w+)?", re.IGNORECASE)
_HEADING = re.compile(r"\A\s*(?:# ([\w. -]{1,40})$|([\w. -]{1,40})\n==)", re.MULTILINE)


class ProjectMetadata:
    """Names are normalized with `normalize_key`. Files are read on first use."""

    def __init__(self, objects: ObjectStore, commit: str, repository_names: Iterable[str]) -> None:
        self.commit, self._objects, self._repository_names = commit, objects, repository_names
        self._tree = objects.read_tree(commit)

    @cached_property
    def names(self) -> frozenset[str]:
        """The names by which a report can refer to the project itself."""
        root_paths = [path for path in self._tree if "/" not in path]
        declared = [*self._find_declared_names(root_paths)] or self._find_readme_titles(root_paths)
        # The largest Python package can differ from the distribution, as `sklearn` does.
        matches = filter(None, map(_PYTHON_PACKAGE.fullmatch, self._tree))
        sizes = Counter(match[1] for match in matches if _is_production_file(match[0]))
        return _normalize_names([*self._repository_names, *declared, *dict(sizes.most_common(1))])

    @cached_property
    def packages(self) -> frozenset[str]:
        """The names in every manifest, including those of a monorepo's subprojects."""
        return _normalize_names(self._find_declared_names(self._tree))

    @cached_property
    def directories(self) -> frozenset[str]:
        return _normalize_names({part for path in self._tree for part in path.split("/")[:-1]})

    @cached_property
    def templates(self) -> Templates:
        paths = filter(TEMPLATE_PATH.fullmatch, self._tree)
        return Templates(self._read_texts(paths, _MAX_TEMPLATE_BYTES))

    @cached_property
    def ignored_commits(self) -> frozenset[str]:
        lines = self.read_text(".git-blame-ignore-revs").lower().splitlines()
        return frozenset(match[0] for line in lines if (match := COMMIT_ID.match(line.strip())))

    def publishes_package(self, package: str | None) -> bool:
        key = normalize_key(package or "")
        return bool(key) and (key in self.names or key in self.packages)

    def read_text(self, path: str) -> str:
        return self._read_texts([path]).get(path, "")

    def _find_readme_titles(self, paths: Iterable[str]) -> list[str]:
        readmes = self._read_texts(filter(_README.fullmatch, paths)).values()
        headings = (_HEADING.match(text.replace("\r", "")) for text in readmes)
        return [heading[1] or heading[2] for heading in headings if heading]

    def _find_declared_names(self, paths: Iterable[str]) -> Iterator[str]:
        manifests = []
        for path in paths:
            # A test fixture may have the name of a dependency.
            if (match := _NAME_IN_FILENAME.fullmatch(path)) and _is_production_file(path):
                yield match[1]
            elif basename(path) in _MANIFESTS and _is_production_file(path):
                manifests.append(path)
        for path, text in self._read_texts(manifests).items():
            if isinstance(name := _parse_declared_name(basename(path), text), str):
                yield name
                if "/" not in path:
                    yield name.rpartition("/")[2]  # Reports omit a scope or a vendor prefix.

    def _read_texts(self, paths: Iterable[str], max_bytes: int = 1 << 20) -> dict[str, str]:
        return self._objects.read_texts(self.commit, list(paths)[:_MAX_FILE_COUNT], max_bytes)


def _is_production_file(path: str) -> bool:
    classification = classify_path(path, LinguistAttributes())
    return classification is not None and classification[1] in (FileRole.SOURCE, FileRole.OTHER)


def _parse_declared_name(filename: str, text: str) -> object:
    if filename in _NAME_PATTERNS:
        match = re.search(_NAME_PATTERNS[filename], text)
        return match and match[1]
    with suppress(ValueError, AttributeError, RecursionError):  # The manifest is malformed.
        if filename.endswith(".json"):
            return json.loads(text).get("name")
        toml = tomllib.loads(text)
        table = toml.get("project") or toml.get("package") or toml.get("tool", {}).get("poetry")
        return table.get("name")
    return None


def _normalize_names(names: Iterable[str]) -> frozenset[str]:
    return frozenset(map(normalize_key, names)) - {""}
