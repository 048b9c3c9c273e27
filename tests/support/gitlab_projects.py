"""The fake GitLab's users, projects, members and repositories."""

import subprocess
from contextlib import suppress
from pathlib import Path

from flask import abort, redirect, request

from tests.support.fake_forge import abort_with_error
from tests.support.gitlab_http import API, PROJECT, Routes, paginate
from tests.support.repos import git

routes = Routes()


@routes.add("/version")
def get_version(fake):
    return {"version": fake.version}


@routes.add("/user")
def get_own_user(fake):
    return get_user(fake, fake.user_ids[fake.get_caller()])


@routes.add("/users")
def list_users(fake):
    logins = fake.external if request.args.get("external") == "true" else fake.user_ids
    accounts = map(fake.serialize_account, list(logins))
    return paginate(
        fake, [item for item in accounts if item["username"] == request.args["username"]]
    )


@routes.add("/users/<int:user>")
def get_user(fake, user):
    login = fake.find_login(user) or abort_with_error(404, "404 User Not Found")
    return {**fake.serialize_account(login), "bot": fake.is_bot(login)}


@routes.add("/personal_access_tokens/self")
def get_token(fake):
    return fake.token_fields


@routes.add("/projects/<path:project>")
def get_repository(fake, project):
    if not project.isdigit():
        if "/" in request.environ["RAW_URI"].partition("/projects/")[2]:
            abort(404)  # The slashes of a path must be encoded.
        named_repository = fake.find_repository(project) or abort_with_error(
            404, "404 Project Not Found"
        )
        if named_repository.name != project:
            return redirect(f"{API}/projects/{named_repository.id}", 301)
        project = named_repository.id
    repository = fake.require_project(int(project))
    level, extra = fake.get_level(repository, fake.get_caller()), repository.extra
    membership = {"access_level": level} if level and not extra.get("invited") else None
    fields = {
        **serialize_project(repository),
        "archived": repository.archived,
        "visibility": fake.get_visibility(repository),
        "issues_access_level": extra.get("issues_access_level", "enabled"),
        "repository_access_level": extra.get("repository_access_level", "enabled"),
        "permissions": {"project_access": membership, "group_access": None},
    }
    if request.args.get("statistics") == "true" and level >= 20:
        fields["statistics"] = {"repository_size": repository.size}
    return fields


def serialize_project(repository):
    return {
        "id": repository.id,
        "path_with_namespace": repository.name,
        "default_branch": _read_default_branch(repository),
        "web_url": f"https://payload.invalid/{repository.name}",  # The bot must never use it.
    }


@routes.add(f"{PROJECT}/members/all")
def list_members(fake, project):
    repository = fake.require_project(project)
    logins = {fake.bot_login, "owner", *repository.roles, *repository.extra.get("levels", ())}
    members = [login for login in sorted(logins) if fake.get_level(repository, login)]
    return paginate(fake, members, lambda login: get_role(fake, project, fake.user_ids[login]))


@routes.add(f"{PROJECT}/members/all/<int:user>")
def get_role(fake, project, user):
    repository, login = fake.require_project(project), fake.find_login(user)
    level = fake.get_level(repository, login) or abort_with_error(404, "404 Not found")
    return {**fake.serialize_account(login), "access_level": level}


@routes.add(f"{PROJECT}/repository/files/<path:path>/raw")
def get_file(fake, project, path):
    name = f"{request.args['ref']}:{path}"
    command = ["git", "-C", fake.require_project(project).directory, "cat-file", "blob", name]
    result = subprocess.run(command, capture_output=True)
    return abort_with_error(404, "404 File Not Found") if result.returncode else result.stdout


@routes.add(f"{PROJECT}/repository/commits")
def list_commits(fake, project):
    limits = [f"--{end}={request.args[end]}" for end in ("since", "until") if end in request.args]
    return paginate(fake, _list_commits(fake.require_project(project), *limits))


@routes.add(f"{PROJECT}/repository/commits/<sha>")
def get_commit(fake, project, sha):
    with suppress(subprocess.CalledProcessError):
        return _list_commits(fake.require_project(project), "-1", sha)[0]
    return abort_with_error(404, "404 Commit Not Found")


@routes.add(f"{PROJECT}/repository/compare")
def compare(fake, project):
    revision_range = f"{request.args['from']}...{request.args['to']}"
    try:
        output = git(
            fake.require_project(project).directory,
            "diff",
            "--name-status",
            "-M",
            "-z",
            revision_range,
        )
    except subprocess.CalledProcessError:
        abort_with_error(404, "404 Ref Not Found")
    fields, diffs = iter(output.split("\0")[:-1]), []
    for status in fields:
        old_path = next(fields)
        new_path = next(fields) if status.startswith("R") else old_path
        flags = {"new_file": "A", "renamed_file": "R", "deleted_file": "D"}
        diffs.append({"old_path": old_path, "new_path": new_path})
        diffs[-1] |= {flag: status.startswith(letter) for flag, letter in flags.items()}
    return {"diffs": diffs, "compare_timeout": False}


def _list_commits(repository, *arguments):
    log = git(repository.directory, "log", "-z", "--format=%H %P%n%B", *arguments, "--")
    entries = [entry.partition("\n") for entry in log.split("\0") if entry]
    return [
        {"id": ids.split()[0], "parent_ids": ids.split()[1:], "message": message}
        for ids, _, message in entries
    ]


def _read_default_branch(repository):
    """Read HEAD without starting git, because load tests time the requests that call this."""
    for head in (Path(repository.directory, ".git/HEAD"), Path(repository.directory, "HEAD")):
        if head.is_file():
            return head.read_text().strip().removeprefix("ref: refs/heads/")
    return None
