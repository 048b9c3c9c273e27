"""The fake's routes within a repository."""

import base64
import subprocess
from datetime import datetime

from flask import abort, request

from tests.support.fake_forge import abort_with_error, make_error_responder
from tests.support.git_http import serve_git_request
from tests.support.github_app import has_permission
from tests.support.github_records import REACTIONS, is_existing, list_changed_files

# `Repository.roles` also accepts GitHub's role names.
_ROLES = {"maintainer": "write", "member": "triage", "reader": "read"}
_BASE_ROLES = {"maintain": "write", "triage": "read"}


class RepositoryRoutes:
    def git(self, owner, repo, rest):
        if not request.authorization or request.authorization.username != "x-access-token":
            return "", 401, {"WWW-Authenticate": 'Basic realm="GitHub"'}
        return serve_git_request(
            request, self._find_repository(owner, repo, "contents").directory, rest
        )

    def get_repository(self, id):
        return self.serialize_repository(
            self._require_access(self.repositories.get(id), "metadata")
        )

    def get_file(self, owner, repo, path):
        directory = self._find_repository(owner, repo, "contents").directory
        command = ["git", "-C", directory, "cat-file", "blob", f"HEAD:{path}"]
        if not directory or (blob := subprocess.run(command, capture_output=True)).returncode:
            abort_with_error(404, "Not Found")
        if len(blob.stdout) > 1 << 20:
            return {"type": "file", "encoding": "none", "content": ""}
        content = base64.encodebytes(blob.stdout).decode()
        return {"type": "file", "encoding": "base64", "content": content}

    def get_role(self, owner, repo, username):
        repository = self._find_repository(owner, repo, "metadata")
        role = repository.roles.get(username, "read" if repository.public else "none")
        role = _ROLES.get(role, role)
        user = self.serialize_user(username)
        return {"permission": _BASE_ROLES.get(role, role), "role_name": role, "user": user}

    def is_collaborator(self, owner, repo, username):
        if username not in self._find_repository(owner, repo, "metadata").roles:
            abort_with_error(404, "Not Found")
        return None, 204

    def get_commit(self, owner, repo, ref):
        repository = self._find_repository(owner, repo, "contents")
        return {
            "sha": ref,
            "files": self._list_changed_files(repository, lambda item: item.commit == ref),
        }

    def list_pull_files(self, owner, repo, pull_number):
        repository = self._find_repository(owner, repo, "pull_requests")
        return self._list_changed_files(repository, lambda item: item.id == pull_number)

    def get_issue(self, owner, repo, issue_number):
        return self.serialize_issue(self._find_issue(owner, repo, issue_number))

    def list_issues(self, owner, repo):
        issues = self._list_issues_since(
            self._find_repository(owner, repo, "issues"), request.args.get("since")
        )
        serialized = [self.serialize_issue(issue) for issue in issues]
        state = request.args.get("state", "open")
        return self._paginate(item for item in serialized if state in ("all", item["state"]))

    def list_comments(self, owner, repo, issue_number):
        comments = self._find_issue(owner, repo, issue_number).comments
        return [self.serialize_comment(comment) for comment in self._paginate(comments)]

    def create_comment(self, owner, repo, issue_number):
        issue = self._find_issue(owner, repo, issue_number, "write")
        if issue.locked:
            abort_with_error(403, "Unable to create comment because issue is locked.")
        return self.serialize_comment(
            self.post_comment(issue, _read_comment_body(), self.bot_login)
        ), 201

    def get_comment(self, owner, repo, comment_id):
        return self.serialize_comment(self._find_comment(owner, repo, comment_id))

    def edit_comment(self, owner, repo, comment_id):
        comment = self._find_comment(owner, repo, comment_id, "write")
        comment.body, comment.updated_at = _read_comment_body(), self.now()
        return self.serialize_comment(comment)

    def delete_comment(self, owner, repo, comment_id):
        self.delete_comment_as(self._find_comment(owner, repo, comment_id, "write"), self.bot_login)
        return None, 204

    def list_reactions(self, owner, repo, comment_id):
        reactions = self._find_comment(owner, repo, comment_id).reactions
        return [self.serialize_reaction(reaction) for reaction in self._paginate(reactions)]

    def create_reaction(self, owner, repo, comment_id):
        comment = self._find_comment(owner, repo, comment_id, "write")
        [name] = [name for name in REACTIONS if REACTIONS[name] == request.json["content"]]
        for reaction in comment.reactions:
            if (reaction.author, reaction.name) == (self.bot_login, name):
                return self.serialize_reaction(reaction)
        return self.serialize_reaction(self.add_reaction(comment, name, self.bot_login)), 201

    def _can_access(self, repository):
        token = self._require_token()
        accessible = (
            self._list_installed_repositories(token.installation)
            if token.installation
            else [repository]
        )
        if not repository or repository.deleted or repository not in accessible:
            return False
        return token.repository_ids is None or repository.id in token.repository_ids

    def _require_access(self, repository, permission, level="read"):
        if not self._can_access(repository):
            abort_with_error(404, "Not Found")
        if not has_permission(self._require_token().permissions, permission, level):
            abort_with_error(403, "Resource not accessible by integration")
        if level == "write" and repository.archived:
            abort_with_error(403, "Repository was archived so is read-only.")
        return repository

    def _find_repository(self, owner, repo, permission, level="read"):
        name = f"{owner}/{repo}"
        existing = [item for item in list(self.repositories.values()) if not item.deleted]
        candidates = [item for item in existing if item.name == name]
        candidates += [item for item in existing if name in item.former_names]
        repository = self._require_access(next(iter(candidates), None), permission, level)
        if repository.name != name and request.endpoint != "git":
            status = 301 if request.method == "GET" else 307
            _redirect(status, request.url.replace(name, repository.name))
        return repository

    def _find_issue(self, owner, repo, number, level="read"):
        issue = self._find_repository(owner, repo, "issues", level).issues.get(number)
        if not issue:
            abort_with_error(404, "Not Found")
        if issue.deleted:
            abort_with_error(410, "This issue was deleted")
        if moved_issue := issue.moved_to:
            old_path = f"{owner}/{repo}/issues/{number}"
            new_path = f"{moved_issue.repository.name}/issues/{moved_issue.number}"
            _redirect(301, request.url.replace(old_path, new_path))
        return issue

    def _find_comment(self, owner, repo, comment_id, level="read"):
        issues = self._list_issues_since(self._find_repository(owner, repo, "issues", level))
        matches = (item for issue in issues for item in issue.comments if item.id == comment_id)
        return next(matches, None) or abort_with_error(404, "Not Found")

    def _list_issues_since(self, repository, since=None):
        """Return the existing issues updated after `since`, newest first."""
        issues = filter(is_existing, list(repository.issues.values()))
        if since:
            issues = (item for item in issues if item.updated_at >= datetime.fromisoformat(since))
        return sorted(issues, key=lambda item: (item.updated_at, item.id), reverse=True)

    def _list_changed_files(self, repository, matches):
        for issue in self._list_issues_since(repository):
            for change in [issue.change, *issue.extra.get("linked", ())]:
                if change and matches(change):
                    return self._paginate(list_changed_files(repository, change))
        return abort_with_error(404, "Not Found")


def _read_comment_body():
    if len(request.json["body"]) > 65536:
        abort_with_error(422, "Validation Failed")
    return request.json["body"]


def _redirect(status, url):
    abort(make_error_responder(status, "Moved Permanently", Location=url)())
