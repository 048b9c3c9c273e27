"""Reads data sets of issues from JSON Lines files, and groups and samples them."""

import gzip
import random
import re
import zlib
from collections.abc import Iterable, Iterator, Sequence
from datetime import UTC, datetime
from pathlib import Path
from typing import Annotated, Any, Literal, get_args

from pydantic import AfterValidator, BaseModel, BeforeValidator, FiniteFloat, ValidationError

from localizer.core.errors import DataError
from localizer.core.issues import ROW_KEYS, IssueOrigin, PastIssue
from localizer.core.json_rows import normalize_keys, parse_json_row
from localizer.git.log import COMMIT_ID

UNKNOWN_DATE = datetime.fromtimestamp(0, UTC)

_MAX_LINE_LENGTH = 20_000_000
_REPO = re.compile(r"(?:(?!\.\.?(?:/|$))[\w.-]+(?:/|$))*")
_EXPECTED_VALUES = {
    "kind": "one of issue, commit, question",
    "repo": 'like "owner/name"',
    **dict.fromkeys(["base_commit", "fix_commit"], "a commit id"),
    **dict.fromkeys(["created_at", "fixed_at"], "a date like 2024-05-31T12:00:00Z"),
    **dict.fromkeys(["files", "functions"], "a list of strings"),
    "lines": 'like {"path": [[first, last]]}',
}


def _check_pattern(pattern: re.Pattern[str], text: str) -> str:
    if text and not pattern.fullmatch(text):
        raise ValueError
    return text


def _parse_date(value: object) -> datetime | None:
    """Accept ISO 8601 only. pydantic alone would read a number as a timestamp."""
    if isinstance(value, str) and not value.strip():
        return None
    if not isinstance(value, str) or (date := datetime.fromisoformat(value.strip())).year < 1970:
        raise ValueError
    return date if date.tzinfo else date.replace(tzinfo=UTC)


def _normalize_path(path: str) -> str:
    """Return `path` as git writes it: with forward slashes, and relative to the root."""
    return "/".join(part for part in re.split(r"[/\\]", path) if part not in ("", "."))


def _normalize_label(label: str) -> str:
    path, separator, function_name = label.partition(":")
    return _normalize_path(path) + separator + function_name


_Commit = Annotated[str, AfterValidator(lambda id_: _check_pattern(COMMIT_ID, id_.strip().lower()))]
_Date = Annotated[datetime | None, BeforeValidator(_parse_date)]
_Path = Annotated[str, AfterValidator(_normalize_path)]
_Label = Annotated[str, AfterValidator(_normalize_label)]
_LineNumber = Annotated[FiniteFloat, AfterValidator(int)]


class _IssueRow(BaseModel):
    """The schema of a row without its null values. Unknown keys are ignored."""

    kind: Annotated[
        Literal["issue", "commit", "question"], BeforeValidator(lambda kind: kind or "issue")
    ] = "issue"
    repo: Annotated[str, AfterValidator(lambda name: _check_pattern(_REPO, name.strip()))] = ""
    title: str = ""
    body: str = ""
    language: str = ""
    base_commit: _Commit = ""
    fix_commit: _Commit = ""
    created_at: _Date = None
    fixed_at: _Date = None
    files: Annotated[list[_Path] | None, BeforeValidator(lambda paths: paths or [])] = None
    functions: Annotated[list[_Label], BeforeValidator(lambda labels: labels or [])] = []
    lines: Annotated[
        dict[_Path, list[tuple[_LineNumber, _LineNumber]]], BeforeValidator(lambda v: v or {})
    ] = {}


def read_datasets(files: Iterable[Path]) -> list[PastIssue]:
    """Return the issues of all `files`, oldest first. Of two with one id, the later file's wins."""
    issues = {(issue.repo, issue.id): issue for file in files for issue in read_issues(file)}
    return sorted(issues.values(), key=lambda issue: issue.created_at)


def read_issues(file: Path, default_date: datetime | None = None) -> list[PastIssue]:
    """Read `file`. Without `default_date`, each row needs a `created_at`."""
    if not (issues := parse_issues(_read_lines(file), str(file), default_date)):
        raise DataError(f"{file} has no rows. Put one JSON object on each line.")
    return issues


def read_repository_names(file: Path) -> list[str]:
    """Read one `owner/name` from each line that is not blank."""
    names = list(dict.fromkeys(filter(None, map(str.strip, _read_lines(file)))))
    if invalid := [name for name in names if not _REPO.fullmatch(name)]:
        raise DataError(f'{file}: {invalid[0][:80]!r} is not like "owner/name".')
    if not names:
        raise DataError(f'{file} names no repository. Put one "owner/name" on each line.')
    return names


def parse_issues(
    lines: Iterable[str], source: str, default_date: datetime | None = None
) -> list[PastIssue]:
    """Return the distinct issues, oldest first. `source` names the input in errors."""
    issues: dict[tuple[str, str], PastIssue] = {}
    for line_number, line in enumerate(lines, 1):
        try:
            if line.strip():
                issue = _parse_issue(line, default_date)
                if issues.setdefault((issue.repo, issue.id), issue) != issue:
                    raise ValueError('An earlier row has this "id". Make the ids unique')
        except ValueError as error:
            raise DataError(f"{source}, line {line_number}: {str(error).rstrip('.')}.") from None
    return sorted(issues.values(), key=lambda issue: issue.created_at)


def parse_stored_issues(rows: str) -> list[PastIssue]:
    return parse_issues(rows.split("\n"), "The model's examples.jsonl")


def group_by_repository(issues: Iterable[PastIssue]) -> dict[str, list[PastIssue]]:
    groups: dict[str, list[PastIssue]] = {}
    for issue in issues:
        groups.setdefault(issue.repo, []).append(issue)
    return groups


def group_by_named_repository(issues: Iterable[PastIssue]) -> dict[str, list[PastIssue]]:
    """Like `group_by_repository`, but raise `DataError` for a row without `repo`."""
    if "" in (groups := group_by_repository(issues)):
        raise DataError(f'Row {groups[""][0].id!r} has no "repo". Add its "owner/name".')
    return groups


def check_clones(names: Iterable[str], repos: Path) -> None:
    if absent := [name for name in names if not (repos / name).is_dir()]:
        raise DataError(
            f"{repos} lacks {len(absent)} clone(s), such as {absent[0]}. "
            "Put each at DIR/owner/name."
        )


def sample_items[Item](items: Sequence[Item], max_count: int | None) -> list[Item]:
    """Return a seeded sample in the original order. A larger sample contains each smaller one."""
    indices = list(range(len(items)))
    random.Random(0).shuffle(indices)
    return [items[index] for index in sorted(indices[:max_count])]


def _read_lines(file: Path) -> Iterator[str]:
    open_file = gzip.open if file.suffix.lower() == ".gz" else open
    try:
        with open_file(file, "rt", encoding="utf-8-sig") as stream:
            yield from iter(lambda: stream.readline(_MAX_LINE_LENGTH), "")
    except UnicodeDecodeError:
        raise DataError(f"{file} is not UTF-8 text. Save it as UTF-8.") from None
    except (OSError, EOFError, zlib.error) as error:
        cause = getattr(error, "strerror", None) or error
        raise DataError(f"Cannot read {file} ({cause}). Check the path and the file.") from None


def _parse_issue(line: str, default_date: datetime | None) -> PastIssue:
    if len(line) >= _MAX_LINE_LENGTH:
        raise ValueError(f"It is over {_MAX_LINE_LENGTH:,} characters. Put one row on each line")
    if "\0" in line:
        raise ValueError("It is not UTF-8 text. Save the file as UTF-8")
    values = parse_json_row(line, ValueError)
    values = normalize_keys(values, (*ROW_KEYS, "number", "origin"), ValueError)
    values = {key: value for key, value in values.items() if value is not None}
    try:
        row: dict[str, Any] = dict(_IssueRow.model_validate(values))
    except ValidationError as error:
        key, *item_path = error.errors()[0]["loc"]
        is_not_string = error.errors()[0]["type"] == "string_type" and not item_path
        expected = "a string. Put it in quotes" if is_not_string else _EXPECTED_VALUES[str(key)]
        raise ValueError(f'"{key}" is not {expected}') from None
    row["created_at"] = row["created_at"] or default_date
    for key in ("base_commit", "created_at", *(["files"] if row["kind"] != "question" else [])):
        if row[key] in (None, ""):
            raise ValueError(f'It has no "{key}". Add one')
    row |= {key: tuple(dict.fromkeys(row[key] or ())) for key in ("files", "functions")}
    row |= {key: row[key] or None for key in ("fix_commit", "language")}
    fixed_at = row.pop("fixed_at")
    return PastIssue(
        id=str(values.get("id", values.get("number", f"{row['base_commit']} {row['title']}"))),
        known_at=fixed_at or row["created_at"],
        has_fix_date=bool(fixed_at),
        origin=values["origin"] if values.get("origin") in get_args(IssueOrigin) else None,
        **row,
    )
