import pytest

from localizer import Localizer
from tests.reports.project import FILES
from tests.support.repos import Repo


@pytest.fixture(scope="package")
def polyglot_engine(tmp_path_factory, encoder):
    directory = tmp_path_factory.mktemp("polyglot")
    repo = Repo(directory / "repo")
    repo.commit(FILES)
    return Localizer(repo, home=directory / "home", encoder=encoder)
