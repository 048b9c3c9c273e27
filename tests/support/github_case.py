"""The base class of GitHub tests: a running fake with one repository, and a `GitHub` for it."""

import pytest

from bot.forges.github.forge import GitHub
from tests.support.fake_github import FakeGitHub


class GitHubCase:
    checks = True

    @pytest.fixture(autouse=True)
    def start_fake(self, shop):
        with FakeGitHub(self.checks).serve() as self.github:
            self.git_repository = shop
            self.shop = self.github.add_repository("acme/shop", shop)
            self.ref = self.github.get_repository_ref(self.shop)
            self.forge = GitHub(self.github.get_settings())
            yield
        assert self.github.violations == []

    @pytest.fixture
    def project(self, start_fake):
        with self.forge.open_project(self.ref) as project:
            yield project
