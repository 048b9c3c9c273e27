"""The choice of commit, and the mapping of its suggestions to the head."""

from datetime import UTC, datetime

import pytest

from localizer import Localizer, Place
from localizer.index.indexer import Indexer
from tests.support.repos import SHOP, Repo, get_file_paths

MANIFEST = {"pyproject.toml": '[project]\nname = "web-shop"\n'}
TAGS = ["v1.9.0", "v2.1.0-rc.1", "v2.1.0", "v2.2.0", "v3.11.0", "mail-v0.4.0"]


@pytest.fixture(scope="module")
def tagged_project(tmp_path_factory, encoder):
    directory = tmp_path_factory.mktemp("released")
    repo = Repo(directory / "repo")
    template = {".github/ISSUE_TEMPLATE.md": "Sample output: web-shop 3.11.0"}
    repo.commit({**SHOP, **MANIFEST, **template, "mail/relay.py": ""})
    for month, tag in enumerate(TAGS, 2):
        date = f"2024-{month:02}-01T00:00:00Z"
        repo.commit({"VERSION": tag}, date=date)
        repo.git("tag", "--annotate", "-m", "Release", tag, env={"GIT_COMMITTER_DATE": date})
    repo.commit({"VERSION": "next"}, date="2024-12-01T00:00:00Z")
    return repo, Localizer(repo, home=directory / "home", encoder=encoder).locate


@pytest.mark.parametrize(
    ("body", "ref"),
    [
        ("I use web-shop 2.1.0 on Python 3.11", "v2.1.0"),
        ("Web Shop v2.1 on Ubuntu 2.2", "v2.1.0"),
        ("Version: 2.1.0\nPython version: 3.11.0", "v2.1.0"),
        ("### Version\n\n2.1.0\n\n### Python version\n\n3.11", "v2.1.0"),
        ("**What version of web-shop are you using?**\n```\n2.1.0rc1\n```", "v2.1.0-rc.1"),
        ("web-shop version (see `pip show`): 2.1.0+local", "v2.1.0"),
        ("```\nnumpy==2.2.0\nweb_shop==2.1.0\npytest-web-shop==3.11.0\n```", "v2.1.0"),
        ("Name: web-shop\nVersion: 2.1.0", "v2.1.0"),
        ('File "/env/web_shop-2.1.0-py3.9.egg/shop/text.py", line 5, in slugify', "v2.1.0"),
        ("v2.1.0", "v2.1.0"),
        ("Library version: 2.1.0 Python: 3.11.0", "v2.1.0"),
        ("It crashes in 2.1\n\nVersion: 2.1.0", "v2.1.0"),
        ("```\n<artifactId>web-shop</artifactId>\n<version>2.1.0</version>\n```", "v2.1.0"),
        ("It crashes in 2.1.0.", "v2.1.0"),
        ("It doesn't work in v2.1", "v2.1.0"),
        ("After upgrading from 1.9.0 to 2.1.0 it crashes", "v2.1.0"),
        ("It fails with 2.1.0 but worked in 2.2.0", "v2.1.0"),
        ("web-shop 1.9.0 works, web-shop 2.1.0 does not", "v2.1.0"),
        ("版本web-shop 2.1.0出错", "v2.1.0"),
        ("https://github.com/acme/web-shop/blob/v2.1.0/shop/text.py#L5", "v2.1.0"),
        ("mail 0.4.0 loses letters", "mail-v0.4.0"),
        ("### web-shop 版本号\n\n2.1.0", "v2.1.0"),
        ("### Версия приложения web-shop\n\n2.1.0", "v2.1.0"),
        ("### Versión de web-shop\n\n2.1.0", "v2.1.0"),
        ("### Έκδοση\n\n2.1.0", "v2.1.0"),
        ("Wersja: 2.1.0", "v2.1.0"),
        ("We saw this problem after upgrading to v2.1.0, which broke it.", "v2.1.0"),
        ("    (web_shop 2.1.0) lib/cart.ex:2: Cart.add/1", "v2.1.0"),
        ("### Python 版本\n\n3.11.0", "HEAD"),
        ("### Python-Version\n\n3.11.0", "HEAD"),
        ("We saw this problem after upgrading numpy to v2.1.0", "HEAD"),
        ("Python 3.11", "HEAD"),
        ("It fails on 3.11", "HEAD"),
        ("Python version: 3.11.0\nOS version: 2.1.0", "HEAD"),
        ("### numpy version\n\n2.1.0", "HEAD"),
        ("Name: numpy\nVersion: 2.1.0", "HEAD"),
        ("Docker:\n  Version: 2.1.0", "HEAD"),
        ("After upgrading numpy to 2.1.0", "HEAD"),
        ("numpy 1.9.0 is fine, but it fails with 2.1.0", "HEAD"),
        ("It fails with 2.1.0 of numpy", "HEAD"),
        ("```yaml\nchart: web\nversion: 2.1.0\n```", "HEAD"),
        ("Browser: Chrome\nVersion: 2.1.0", "HEAD"),
        ("```\n└── versions\n    └── 2.1.0\n```", "HEAD"),
        ("The agent cuts it in version > 2.1", "HEAD"),
        ("Version: 0.4.0", "HEAD"),
        ("It worked in web-shop 2.1.0", "HEAD"),
        ("This was deprecated in 2.1.0", "HEAD"),
        ("web-shop 2.3.0.dev0, and web-shop 2.1.0 too", "HEAD"),
        ("web-shop version: master\nIt also fails in 2.1.0", "HEAD"),
        ("web-shop 2.1.7", "HEAD"),
        ("<!-- web-shop 2.1.0 -->\nSample output: web-shop 3.11.0", "HEAD"),
        ("https://github.com/numpy/numpy/blob/v2.1.0/README.md", "HEAD"),
    ],
)
def test_only_the_projects_own_version_chooses_a_tag(tagged_project, body, ref):
    repo, locate = tagged_project
    result = locate("slugify keeps a hyphen", body)
    assert result.commit == repo.git("rev-parse", f"{ref}^{{commit}}")
    assert (result.commit_source == "head") == (ref == "HEAD") == (result.head is None)
    assert ref == "HEAD" or f"`{ref}`" in result.commit_reason


@pytest.mark.parametrize(
    "tag",
    ["2.1.0", "v2.1.0", "pkg-2.1.0", "release/2.1", "V2_1_0", "@acme/pkg@2.1.0", "2.1.0.Final"],
)
def test_tag_styles(localizer, shop, tag):
    shop.git("tag", tag)
    tagged = shop.git("rev-parse", "HEAD")
    shop.commit({"new.py": ""})
    result = localizer(shop).locate("slugify keeps a hyphen", "Version: 2.1.0")
    assert (result.commit, result.commit_source) == (tagged, "version")
    assert result.commit_reason == f"the report names version `2.1.0`, tagged `{tag}`"


@pytest.mark.parametrize(
    "files",
    [
        {"package.json": '{"author": {"name": "x"}, "name": "@acme/till"}'},
        {"Cargo.toml": '[package]\nname = "till"'},
        {"setup.py": "setup(name='till')"},
        {"go.mod": "module example.com/acme/till/v2\r\n"},
        {"pom.xml": "<parent><artifactId>base</artifactId></parent><artifactId>till</artifactId>"},
        {"till.gemspec": ""},
        {"src/till/__init__.py": ""},
        {"README.md": "\ufeff# Till\r\n", "package.json": "[broken"},
    ],
)
def test_the_project_name_is_read_from_manifests_and_the_readme(localizer, shop, files):
    shop.git("tag", "v2.1")
    assert localizer(shop).locate("till 2.1 keeps a hyphen").commit_source == "head"
    shop.commit(files)
    assert localizer(shop).locate("till 2.1 keeps a hyphen").commit_source == "version"


def test_a_clone_is_named_by_its_url(localizer, tmp_path):
    repo = Repo(tmp_path / "till")
    repo.commit(SHOP)
    repo.git("tag", "v2.1")
    assert localizer(repo.path.as_uri()).locate("Till 2.1 fails").commit_source == "version"


def test_precedence_is_ref_then_commit_then_version(tagged_project):
    repo, locate = tagged_project
    older, newer = (repo.git("rev-parse", f"{tag}^{{commit}}") for tag in ("v1.9.0", "v2.2.0"))
    for body in (
        f"web-shop 2.1.0, built from {older[:7]}",
        f"web-shop v2.1.0-3-g{older[:9]}",
        f"web-shop 2.1.0: https://gitlab.example/a/b/-/blob/{older}/shop/text.py#L5",
        f"It fails at {older}, and was fixed in {newer}. Docker {'ab12' * 10}",
    ):
        result = locate("slugify", body)
        assert (result.commit, result.commit_source) == (older, "commit")
    assert locate("slugify", f"Seen at {older} and {newer}").commit == newer
    result = locate("slugify", f"At {older}", "v2.2.0")
    assert (result.commit, result.commit_source) == (newer, "ref")
    assert result.commit_reason == "`v2.2.0` was asked for"


def test_a_named_commit_must_be_on_a_branch_or_a_tag(localizer, shop):
    shop.git("checkout", "--detach")
    unreachable = shop.commit({"stray.py": ""})
    shop.commit({"later.py": ""})
    shop.git("update-ref", "refs/pull/1/head", "HEAD")
    shop.git("checkout", "main")
    shop.git("branch", unreachable[:8])  # An id is no branch's name.
    locate = localizer(shop).locate
    assert locate("slugify", f"At commit {unreachable[:8]}").commit_source == "head"
    shop.git("branch", "topic", "refs/pull/1/head")
    result = locate("slugify", f"At commit {unreachable[:8]}")
    assert (result.commit, result.head) == (unreachable, None)  # Ahead of the head is not old.


def test_a_named_commit_without_files_falls_back_to_the_head(localizer, repo):
    empty, head = repo.commit({}), repo.commit(SHOP)
    result = localizer(repo).locate("slugify", f"Since commit {empty}")
    assert (result.commit, result.commit_source) == (head, "head")
    assert result.commit_reason.endswith("cannot be read")


def test_old_commits_do_not_evict_the_head(tagged_project, monkeypatch):
    _, locate = tagged_project
    head = locate("slugify").commit
    indexed_commits, index_commit = [], Indexer.index_commit
    monkeypatch.setattr(
        Indexer,
        "index_commit",
        lambda *arguments: indexed_commits.append(arguments[1]) or index_commit(*arguments),
    )
    for body in ("web-shop 1.9.0", "web-shop 2.2.0", ""):
        locate("slugify", body)
    assert indexed_commits and head not in indexed_commits


def test_history_until_hides_later_tags_and_commits(tagged_project):
    repo, locate = tagged_project
    body = f"web-shop 2.2.0 at {repo.git('rev-parse', 'v3.11.0^{commit}')}"
    sources = [
        locate("slugify", body, history_until=datetime(2024, month, 15, tzinfo=UTC)).commit_source
        for month in (4, 5, 6)
    ]
    assert sources == ["head", "version", "commit"]


def test_suggestions_at_an_old_commit_are_mapped_to_the_head(localizer, shop):
    audit = "def {}(book, day):\n return [row.cost * row.rate for row in book.of(day, paid, due)]"
    old = shop.commit({"shop/audit.py": audit.format("receipts"), "shop/gone.py": "def tax(): 1"})
    head = shop.commit(
        {
            "shop/audit.py": audit.format("paid_receipts"),
            "shop/gone.py": None,
            "shop/text.py": "\n\n" + SHOP["shop/text.py"].partition("def truncate")[0],
            "shop/limits.py": "def truncate(value, limit):\n    return value[:limit]\n",
            "shop/mail.py": None,
            "post/letters.py": SHOP["shop/mail.py"] + "    connection.close()\n",
        }
    )
    result = localizer(shop).locate("receipts", f"At {old}", top=100)
    assert (result.commit, result.head.commit) == (old, head)
    files = dict(zip(get_file_paths(result), result.head.files, strict=True))
    assert files == {path: path for path in files} | {
        "shop/gone.py": None,
        "shop/mail.py": "post/letters.py",
    }
    methods = dict(
        zip([method.name for method in result.methods], result.head.methods, strict=True)
    )
    assert methods["Cart.add_item"] == Place("shop/cart.py", "Cart.add_item", 2, 3)
    assert methods["slugify"] == Place("shop/text.py", "slugify", 6, 8)
    assert methods["truncate"] == Place("shop/limits.py", "truncate", 1, 2)
    assert methods["send_receipt"] == Place("post/letters.py", "send_receipt", 1, 4)
    assert methods["receipts"] == Place("shop/audit.py", "paid_receipts", 1, 2)
    assert methods["tax"] is None


def test_a_removed_function_is_not_mapped_to_an_existing_one_of_the_same_name(localizer, repo):
    source = "def close(handle):\n    handle.flush()\n"
    old = repo.commit({"a.py": source, "b.py": source})
    repo.commit({"a.py": "", "b.py": f"{source}\n"})
    result = localizer(repo).locate("close", "", old)
    locations = dict(
        zip([method.path for method in result.methods], result.head.methods, strict=True)
    )
    assert locations == {"a.py": None, "b.py": Place("b.py", "close", 1, 2)}
