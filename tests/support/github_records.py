"""Serializes the fake's state as GitHub's JSON, with only the fields that the bot reads."""

import os
from dataclasses import dataclass, field
from datetime import UTC, datetime
from pathlib import Path

import yaml

from tests.support.repos import git

APP_ID, INSTALLATION_ID, SLUG = 4242, 77, "localizer-test"
MANIFEST = yaml.safe_load((Path(__file__).parents[2] / "app.yml").read_text())
REACTIONS = {"up": "+1", "down": "-1", "eyes": "eyes", "heart": "heart"}
_STATUSES = {"A": "added", "D": "removed", "M": "modified", "R": "renamed", "T": "changed"}


@dataclass
class Installation:
    id: int
    account: str
    created_at: datetime = datetime(2000, 1, 1, tzinfo=UTC)
    suspended_at: datetime | None = None
    permissions: dict = field(default_factory=MANIFEST["default_permissions"].copy)


def format_timestamp(timestamp):
    return timestamp and timestamp.astimezone(UTC).strftime("%Y-%m-%dT%H:%M:%SZ")


def get_installation_id(repository):
    return repository.extra.get("installation", INSTALLATION_ID)


def is_existing(issue):
    return not (issue.deleted or issue.moved_to)


def list_changed_files(repository, change):
    base = f"{change.commit}~{change.commit_count if change.merge_method == 'rebase' else 1}"
    output = git(repository.directory, "diff", "--name-status", "-z", "-M", base, change.commit)
    fields, files = iter(output.split("\0")[:-1]), []
    for status in fields:
        previous_name = {"previous_filename": next(fields)} if status[0] == "R" else {}
        files.append({"status": _STATUSES[status[0]], **previous_name, "filename": next(fields)})
    return files


def get_default_branch(repository):
    directory = Path(os.fspath(repository.directory or ""))
    heads = [head for head in (directory / ".git/HEAD", directory / "HEAD") if head.exists()]
    if not (repository.directory and heads):
        return "main"
    return heads[0].read_text().strip().removeprefix("ref: refs/heads/")


class Serializers:
    def serialize_user(self, login):
        user_type = "Bot" if login.endswith("bot]") else "User"
        return {"id": self.user_ids[login], "login": login, "type": user_type}

    def serialize_installation(self, installation):
        return {
            "id": installation.id,
            "app_id": APP_ID,
            "account": self.serialize_user(installation.account),
            "html_url": f"{self.url}/settings/installations/{installation.id}",
            "permissions": installation.permissions,
            "created_at": format_timestamp(installation.created_at),
            "suspended_at": format_timestamp(installation.suspended_at),
        }

    def serialize_repository(self, repository):
        return {
            "id": repository.id,
            "node_id": f"R_{repository.id}",
            "full_name": repository.name,
            "private": not repository.public,
            "has_issues": repository.extra.get("has_issues", True),
            "archived": repository.archived,
            "size": -(-repository.size // 1024),
            "default_branch": get_default_branch(repository),
        }

    def serialize_issue(self, issue):
        return {
            "id": issue.id,
            "number": issue.number,
            "title": issue.title,
            "body": issue.body,
            "user": self.serialize_user(issue.author),
            "labels": [{"name": name} for name in issue.labels],
            "state": "closed" if issue.closed_at else "open",
            "locked": issue.locked,
            "comments": len(issue.comments),
            "created_at": format_timestamp(issue.created_at),
            "updated_at": format_timestamp(issue.updated_at),
            **({"type": {"name": issue.type}} if issue.type else {}),
            **({"pull_request": {"url": self.url}} if issue.extra.get("pull_request") else {}),
        }

    def serialize_comment(self, comment):
        is_by_app = comment.author == f"{self.slug}[bot]"
        return {
            "id": comment.id,
            "user": self.serialize_user(comment.author),
            "body": comment.body,
            "created_at": format_timestamp(comment.created_at),
            "updated_at": format_timestamp(comment.updated_at),
            "performed_via_github_app": {"id": APP_ID} if is_by_app else None,
        }

    def serialize_reaction(self, reaction):
        return {
            "id": reaction.id,
            "user": self.serialize_user(reaction.author),
            "content": REACTIONS[reaction.name],
            "created_at": format_timestamp(reaction.created_at),
        }
