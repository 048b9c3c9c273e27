"""A running fake GitLab with one project, for GitLab-specific tests."""

from contextlib import contextmanager
from typing import NamedTuple

from bot.forges.gitlab.forge import GitLab
from tests.support.fake_forge import Repository
from tests.support.fake_gitlab import FakeGitLab


class GitLabCase(NamedTuple):
    fake: FakeGitLab
    repository: Repository

    @property
    def ref(self):
        return self.fake.get_repository_ref(self.repository)

    def create_forge(self):
        return GitLab(self.fake.get_settings())

    def open_project(self):
        return self.create_forge().open_project(self.ref)

    def open_issue(self, **fields):
        return self.fake.open_issue(self.repository, "The total is wrong", "It is 0.", **fields)


@contextmanager
def serve_gitlab(directory, version="19.2.0", **repository_fields):
    with FakeGitLab(version=version).serve() as fake:
        yield GitLabCase(fake, fake.add_repository("acme/web/shop", directory, **repository_fields))
        assert not fake.violations
