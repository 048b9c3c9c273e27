"""Selects a fix's gold files and functions."""

import re
from collections import Counter
from collections.abc import Callable, Collection, Iterable, Mapping, Sequence

from localizer.core.issues import PastIssue
from localizer.core.results import Place
from localizer.git.attributes import LinguistAttributes
from localizer.git.diff import find_changed_lines, find_earlier_paths
from localizer.git.objects import ObjectStore
from localizer.index.definitions import Definition
from localizer.index.file_kinds import FileRole, detect_role
from localizer.index.indexer import Indexer
from localizer.pipeline.head_mapping import map_files

# A path, a name, and an index among the file's functions of that name. None matches every index.
FunctionKey = tuple[str, str, int | None]

_NEVER_GOLD = re.compile(
    r"\.(?:md|rst|txt|lock)$|(?:^|/)(?:CHANGE(?:LOG|S)[^/]*|go\.sum|package-lock\.json)$"
)


def select_gold_files(issue: PastIssue, existing: Collection[str]) -> list[str]:
    """Return the fix's files in `existing`, except changelogs, lock files and prose."""
    return [path for path in issue.files if path in existing and not _NEVER_GOLD.search(path)]


def select_training_paths(paths: Iterable[str]) -> list[str]:
    """Drop documentation from `paths`, and tests too if any path is source."""
    attributes = LinguistAttributes()
    roles = {path: detect_role(path, attributes) for path in paths if not _NEVER_GOLD.search(path)}
    has_source = FileRole.SOURCE in roles.values()
    excluded_roles = {FileRole.DOCUMENTATION, *([FileRole.TEST] if has_source else [])}
    return [path for path, role in roles.items() if role not in excluded_roles]


def map_fix_paths(
    issue: PastIssue, paths: Sequence[str], commit: str, indexer: Indexer
) -> dict[str, str]:
    """Map `paths` of the fix to their names at the earlier `commit`, or else to themselves."""
    tree, names = indexer.objects.read_tree(commit), {path: path for path in paths}
    if absent := [path for path in paths if path not in tree]:
        # A data set's paths have their names at `base_commit`; others may have the fix's names.
        newest = issue.exact_fix_commit or issue.base_revision
        renames = find_earlier_paths(indexer.objects, absent, commit, newest)
        names |= {path: name for path, name in renames.items() if name in tree}
        # The log misses a file that was edited as it moved, and renames on a release branch.
        if unmatched := [path for path in absent if names[path] not in tree]:
            names |= map_files(unmatched, issue.base_revision, commit, indexer)
    return names


def find_gold_functions(
    issue: PastIssue, paths: Sequence[str], indexer: Indexer
) -> list[FunctionKey]:
    files = (
        indexer.load_files_at(issue.base_revision, paths) if paths and not issue.functions else []
    )
    definitions = {file.path: file.document.decode_definitions() for file in files}
    return select_changed_functions(issue, definitions, indexer.objects)


def locate_gold_functions(
    issue: PastIssue, mapped_paths: Mapping[str, str], commit: str, indexer: Indexer
) -> list[list[Place]]:
    """Return each gold function's matches at `commit`. `mapped_paths` is from `map_fix_paths`."""
    if not mapped_paths:
        return []
    files = indexer.load_files_at(commit, set(mapped_paths.values()))
    definitions = {file.path: file.document.decode_definitions() for file in files}

    def list_functions(gold_path: str) -> list[tuple[Definition, Place]]:
        path = mapped_paths.get(gold_path, gold_path)
        functions = (d for d in definitions.get(path, ()) if d.is_function)
        return [(d, Place(path, d.name, d.start_line, d.end_line)) for d in functions]

    return match_functions(find_gold_functions(issue, list(mapped_paths), indexer), list_functions)


def match_functions[Item](
    keys: Iterable[FunctionKey], list_functions: Callable[[str], Sequence[tuple[Definition, Item]]]
) -> list[list[Item]]:
    """Return, for each distinct key, the items of its file's functions that match it."""
    matches: dict[FunctionKey, list[Item]] = {key: [] for key in keys}
    for path in {path for path, _, _ in matches}:
        functions = list_functions(path)
        file_keys = build_function_keys(path, (definition for definition, _ in functions))
        for (_, item), key in zip(functions, file_keys, strict=True):
            for matching_key in matches.keys() & {key, (path, key[1], None)}:
                matches[matching_key].append(item)
    return list(matches.values())


def select_changed_functions(
    issue: PastIssue, definitions: Mapping[str, Sequence[Definition]], objects: ObjectStore
) -> list[FunctionKey]:
    """Use `issue.functions`, else `issue.lines`, else the fix's diff.

    `definitions` are those of the fix's files at `issue.base_commit`, by path.
    """
    if issue.functions:
        labels = (label.partition(":") for label in issue.functions)
        return [(path, name, None) for path, _, name in labels]
    lines = issue.lines
    if not lines and issue.fix_commit:
        lines = find_changed_lines(objects, issue.base_revision, issue.fix_commit, definitions)
    keys = []
    for path in definitions:
        functions = [definition for definition in definitions[path] if definition.is_function]
        for key, function in zip(build_function_keys(path, functions), functions, strict=True):
            start, end = function.start_line, function.end_line
            if any(first <= end and last >= start for first, last in lines.get(path, ())):
                keys.append(key)
    return keys


def build_function_keys(path: str, functions: Iterable[Definition]) -> list[FunctionKey]:
    name_counts: Counter[str] = Counter()
    keys: list[FunctionKey] = []
    for function in functions:
        keys.append((path, function.name, name_counts[function.name]))
        name_counts[function.name] += 1
    return keys
