"""Every kind of clone gives the same result, and none is modified."""

import shutil
from dataclasses import replace

import pytest

from localizer import FetchError, RepositoryError
from tests.support.repos import SHOP, Repo, get_file_paths, git, snapshot_directory

REPORT = "The discount makes the total price negative"


@pytest.fixture
def tagged_shop(shop):
    """The tag v1, and a later commit that renames `total_price`."""
    shop.git("tag", "--annotate", "-m", "First", "v1")
    shop.commit({"shop/cart.py": SHOP["shop/cart.py"].replace("total_price", "price")}, "Fix price")
    return shop


@pytest.mark.parametrize(
    "options",
    [(), ("--bare",), ("--filter=blob:none",), ("--bare", "--filter=blob:none")],
    ids=" ".join,
)
@pytest.mark.parametrize("ref", [None, "v1"])
def test_a_clone_gives_the_same_result_and_is_not_modified(
    localizer, tagged_shop, tmp_path, options, ref
):
    clone = tagged_shop.clone(tmp_path / "a: clone", *options)
    snapshot = snapshot_directory(clone)
    results = [localizer(each).locate(REPORT, ref=ref) for each in (clone, tagged_shop)]
    # A partial clone lacks the blobs for patches, so its suspect commits have other scores.
    assert len({tuple(suspect.commit for suspect in r.suspect_commits) for r in results}) == 1
    if "--filter=blob:none" in options:
        results = [replace(result, suspect_commits=()) for result in results]
    assert results[0] == results[1]
    assert snapshot_directory(clone) == snapshot


@pytest.mark.parametrize("object_filter", ["blob:none", "tree:0"])
def test_a_clone_that_is_both_shallow_and_partial(localizer, tagged_shop, tmp_path, object_filter):
    clone = tagged_shop.clone(
        tmp_path / "clone", "--depth=1", f"--filter={object_filter}", "--no-checkout"
    )
    snapshot = snapshot_directory(clone)
    assert localizer(clone).locate(REPORT).methods[0].name == "Cart.price"
    assert snapshot_directory(clone) == snapshot


def test_a_blob_that_is_deleted_after_indexing(localizer, shop, tmp_path):
    expected = localizer(shop, home=tmp_path / "fresh").locate(REPORT)
    localizer(shop).index(embeddings=False)
    blob = shop.git("rev-parse", "HEAD:shop/cart.py")
    (shop.path / ".git" / "objects" / blob[:2] / blob[2:]).unlink()
    assert get_file_paths(localizer(shop).locate(REPORT))[0] == "shop/cart.py"
    shop.git("hash-object", "-w", "shop/cart.py")
    assert localizer(shop).locate(REPORT) == expected


def test_a_treeless_clone(localizer, tagged_shop, tmp_path):
    clone = tagged_shop.clone(tmp_path / "clone", "--filter=tree:0", "--no-checkout")
    snapshot = snapshot_directory(clone)
    assert localizer(clone).locate(REPORT).methods[0].name == "Cart.price"
    assert localizer(clone).locate(REPORT, ref="v1").methods[0].name == "Cart.total_price"
    assert snapshot_directory(clone) == snapshot


def test_a_partial_clone_whose_remote_is_unavailable(localizer, tagged_shop, tmp_path, caplog):
    clone = tagged_shop.clone(tmp_path / "clone", "--filter=blob:none")
    tagged_shop.path.rename(tmp_path / "renamed")
    result = localizer(clone).locate(f"cart.py: {REPORT}", ref="v1")
    assert get_file_paths(result)[0] == "shop/cart.py"
    assert "lacks 1 source file" in caplog.text

    (tmp_path / "renamed").rename(tagged_shop.path)
    assert localizer(clone).locate(REPORT, ref="v1").methods[0].name == "Cart.total_price"


def test_a_shallow_clone_before_and_after_unshallowing(localizer, tagged_shop, tmp_path):
    clone = tagged_shop.clone(tmp_path / "clone", "--depth=1")
    assert localizer(clone).locate(REPORT).methods[0].name == "Cart.price"
    git(clone, "fetch", "--unshallow")
    assert localizer(clone).locate(REPORT) == localizer(tagged_shop).locate(REPORT)


def test_a_url_is_cloned_and_then_updated(localizer, shop, home):
    url = shop.path.as_uri()
    assert localizer(url).locate(REPORT) == localizer(shop).locate(REPORT)
    head = shop.commit({"new.py": "x = 1\n"})
    [clone] = (home / "clones").iterdir()
    (clone / "refs" / "heads" / "main.lock").touch()  # Left by a killed fetch.
    assert localizer(url).locate(REPORT, ref="main").commit == head


def test_subdirectories_and_linked_work_trees(localizer, tagged_shop, tmp_path):
    tagged_shop.git("worktree", "add", "--detach", tmp_path / "linked", "v1")
    expected = localizer(tagged_shop.path / "shop").locate(REPORT, ref="v1")
    result = localizer(tmp_path / "linked" / "shop").locate(REPORT)
    assert (result.commit, result.files, result.head) == (expected.commit, expected.files, None)


def test_a_subdirectory_limits_the_suggestions(localizer, shop, monkeypatch):
    web_files = ["packages/web/price.js", "packages/web/menu.js"]
    shop.commit(dict.fromkeys([*web_files, "packages/web-admin/price.js"], "function price() {}"))
    engine = localizer(shop.path / "packages/web")
    result = engine.locate(REPORT)
    assert (
        set(get_file_paths(result)) == {method.path for method in result.methods} == set(web_files)
    )
    assert (
        get_file_paths(engine.locate(REPORT, ignore=lambda path: "price" in path)) == web_files[1:]
    )
    with pytest.raises(RepositoryError, match="no files under 'packages/web/'"):
        engine.locate(REPORT, ref="HEAD~")
    monkeypatch.chdir(shop.path / "packages/web")
    assert localizer(".").locate(REPORT) == localizer(shop).locate(REPORT)


def test_a_sha256_repository(localizer, tmp_path):
    repo = Repo(tmp_path / "repo", "--object-format=sha256")
    repo.commit(SHOP)
    assert get_file_paths(localizer(repo).locate(REPORT))[0] == "shop/cart.py"
    assert localizer(repo.path.as_uri()).locate(REPORT) == localizer(repo).locate(REPORT)


def test_the_users_default_hash_has_no_effect(localizer, shop, tmp_path, monkeypatch):
    expected = localizer(shop, home=tmp_path / "other").locate(REPORT)
    monkeypatch.setenv("GIT_DEFAULT_HASH", "sha256")
    assert localizer(shop.path.as_uri()).locate(REPORT) == expected


def test_the_url_of_a_shallow_clone(localizer, tagged_shop, tmp_path):
    clone = tagged_shop.clone(tmp_path / "clone", "--depth=1")
    assert localizer(clone.as_uri()).locate(REPORT) == localizer(clone).locate(REPORT)


def test_uncommitted_changes_are_not_read(localizer, shop):
    expected = localizer(shop).locate(REPORT)
    shutil.rmtree(shop.path / "shop")
    assert localizer(shop).locate(REPORT) == expected


def test_the_variables_of_a_git_hook_do_not_change_the_repository(
    localizer, shop, tmp_path, monkeypatch
):
    other = Repo(tmp_path / "other")
    other.commit({"other.py": "price = 1\n"})
    monkeypatch.setenv("GIT_DIR", str(other.path / ".git"))
    monkeypatch.setenv("GIT_WORK_TREE", str(other.path))
    snapshot = snapshot_directory(other)
    assert get_file_paths(localizer(shop).locate(REPORT))[0] == "shop/cart.py"
    assert snapshot_directory(other) == snapshot


def test_programs_named_by_the_repository_never_run(localizer, tagged_shop, tmp_path):
    tagged_shop.commit({".gitattributes": "* diff=x filter=x linguist-vendored=false\n"})
    clone = tagged_shop.clone(tmp_path / "clone", "--filter=blob:none", "--no-checkout")
    program = f"touch {tmp_path / 'ran'}; false"
    for key in ("core.fsmonitor", "diff.x.textconv", "filter.x.smudge", "remote.origin.uploadpack"):
        git(clone, "config", key, program)
    assert get_file_paths(localizer(clone).locate(REPORT))[0] == "shop/cart.py"
    with pytest.raises(RepositoryError):
        localizer(clone).locate(REPORT, ref="1" * 40)
    assert not (tmp_path / "ran").exists()


@pytest.mark.parametrize("ref", ["nope", "--all", "^HEAD", "HEAD:shop", "a\nb", "a\0", "v1..HEAD"])
def test_unknown_revisions(localizer, tagged_shop, ref):
    with pytest.raises(RepositoryError, match=r"^Unknown revision [^\n]*$"):
        localizer(tagged_shop).locate(REPORT, ref=ref)


def test_credentials_in_a_url_are_not_printed_or_stored(localizer, home):
    with pytest.raises(FetchError) as error:
        localizer("file://me:hunter2@/no/such/repository")
    assert "hunter2" not in str(error.value)
    assert not any(b"hunter2" in file.read_bytes() for file in home.rglob("*") if file.is_file())
