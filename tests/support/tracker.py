"""A project with a learnable pattern: reports name a function, and fixes change a YAML file."""

import json
from datetime import UTC, datetime, timedelta
from itertools import product

from localizer.core.issues import PastIssue
from tests.support.repos import Repo

START = datetime(2024, 1, 1, tzinfo=UTC)
NAMES = ["".join(parts) for parts in product("bdgkmprtvz", ["al", "ox", "un", "ir"], "fkp")]


def create_training_project(path):
    """Return the repository and a row for each of its fixes, a day apart."""
    repo = Repo(path)
    files = {}
    for name in NAMES:
        files[f"views/{name}.py"] = f"def show_{name}():\n    return price('{name}')\n"
        files[f"prices/{name}.yaml"] = f"{name}: 1\n"
    stream = _format_commit(files, "Start", START - timedelta(days=30))
    for day, name in enumerate(NAMES):
        change = {f"prices/{name}.yaml": f"{name}: 2\n"}
        stream += _format_commit(
            change, f"Fix `show_{name}`", START + timedelta(days=day, hours=12)
        )
    repo.git("fast-import", "--quiet", stdin=stream)
    commits = repo.git("rev-list", "--reverse", "HEAD").split()
    return repo, [
        {
            "id": name,
            "repo": "acme/shop",
            "title": f"`show_{name}` returns the wrong price",
            "body": "It should be twice as high.",
            "created_at": (START + timedelta(days=day)).isoformat(),
            "fixed_at": (START + timedelta(days=day, hours=12)).isoformat(),
            "base_commit": commits[day],
            "fix_commit": commits[day + 1],
            "files": [f"prices/{name}.yaml"],
        }
        for day, name in enumerate(NAMES)
    ]


def to_past_issue(row):
    dates = (datetime.fromisoformat(row[key]) for key in ("created_at", "fixed_at"))
    fix = row["files"], row["base_commit"], row["fix_commit"]
    return PastIssue(row["id"], row["title"], row["body"], *dates, *fix)


def create_closed_issue(day, body):
    opened = START + timedelta(days=day, hours=1)
    title = f"`show_{NAMES[day]}` returns the wrong price again"
    return PastIssue(f"closed {day}", title, body, opened, opened + timedelta(hours=1))


def write_rows(file, rows):
    file.write_text("".join(f"{json.dumps(row)}\n" for row in rows))
    return file


def _format_commit(files, message, date):
    committer = f"committer test <test@example.com> {date.timestamp():.0f} +0000"
    changes = (
        f"M 100644 inline {path}\n{_format_data(content)}" for path, content in files.items()
    )
    return f"commit refs/heads/main\n{committer}\n{_format_data(message)}{''.join(changes)}\n"


def _format_data(text):
    return f"data {len(text)}\n{text}\n"
