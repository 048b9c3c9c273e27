"""`mirror`: the size limit, repair of a corrupt clone, and the handling of credentials."""

import os
import signal
import subprocess
import sys
import threading
from contextlib import contextmanager

import pytest
from werkzeug import Request, Response
from werkzeug.utils import redirect

from localizer import DamagedCacheError, FetchError, StorageError, TooLargeError, mirror
from tests.engine.faults import create_packed_mirror, limit_file_size, overwrite_file, truncate_file
from tests.support.git_http import serve_app, serve_git_request
from tests.support.repos import Repo, git

MAX_BYTES = 200_000


@pytest.fixture
def clone(tmp_path):
    return tmp_path / "clone"


@contextmanager
def serve_stalled_pack(repo):
    """Serve all but the end of a pack. Yield the URL and the stall and disconnect events."""
    stalled, disconnected = threading.Event(), threading.Event()

    def stream_slowly(body):
        try:
            yield body[:-2000]
            stalled.set()
            for byte in body[-2000:-1500]:
                disconnected.wait(0.02)
                yield bytes([byte])
        except GeneratorExit:
            disconnected.set()

    @Request.application
    def app(request):
        response = serve_git_request(request, repo, request.path[1:])
        if b"packfile" in response.data:
            return Response(stream_slowly(response.data), content_type=response.content_type)
        return response

    with serve_app(app) as url:
        yield url, stalled, disconnected


def test_a_download_stops_at_the_limit(shop, clone):
    shop.commit({f"{number}.bin": os.urandom(5000) for number in range(120)})
    with serve_stalled_pack(shop) as (url, _, disconnected):
        with pytest.raises(TooLargeError, match="200,000 bytes"):
            mirror(url, clone, max_bytes=MAX_BYTES)
        assert disconnected.wait(5)
    assert sum(file.stat().st_size for file in clone.rglob("*")) < 100


def test_a_clone_over_the_limit_fails_until_the_limit_is_raised(shop, clone):
    mirror(shop.path.as_uri(), clone, max_bytes=MAX_BYTES)
    head = shop.commit({"large.bin": os.urandom(MAX_BYTES)})
    with pytest.raises(TooLargeError):
        mirror(shop.path.as_uri(), clone, max_bytes=MAX_BYTES)
    mirror(shop.path.as_uri(), clone, max_bytes=3 * MAX_BYTES)
    assert git(clone, "rev-parse", "HEAD") == head


def test_a_fetch_exits_when_its_caller_is_killed(shop, clone):
    program = (
        "import localizer, pathlib, sys;"
        "localizer.mirror(sys.argv[1], pathlib.Path(sys.argv[2]), max_bytes=10**9)"
    )
    with serve_stalled_pack(shop) as (url, stalled, disconnected):
        shop.commit({"large.bin": os.urandom(MAX_BYTES)})
        with subprocess.Popen([sys.executable, "-c", program, url, clone]) as caller:
            assert stalled.wait(20)
            caller.send_signal(signal.SIGKILL)
        assert disconnected.wait(5)
    (clone / "objects/pack/tmp_pack_stale").touch()
    mirror(shop.path.as_uri(), clone)
    assert git(clone, "rev-parse", "HEAD") == shop.git("rev-parse", "HEAD")
    assert not list(clone.rglob("tmp_*"))


@pytest.mark.parametrize(
    ("pattern", "corrupt"),
    [
        ("objects/pack/*.pack", truncate_file),
        ("objects/pack/*.idx", overwrite_file),
        *((name, overwrite_file) for name in ("HEAD", "config", "packed-refs", "refs/heads/main")),
    ],
)
def test_a_corrupt_clone_is_repaired(shop, clone, pattern, corrupt):
    create_packed_mirror(shop, clone)
    (clone / "refs/heads").mkdir(exist_ok=True)
    corrupt(next(clone.glob(pattern), clone / pattern))
    mirror(shop.path.as_uri(), clone)
    assert git(clone, "rev-parse", "HEAD", "main").split() == [shop.git("rev-parse", "HEAD")] * 2
    assert "slugify" in git(clone, "show", "HEAD:shop/text.py")


@pytest.mark.parametrize("status", [200, 401, 404, 503])
def test_a_failing_remote_preserves_the_clone(shop, clone, status):
    mirror(shop.path.as_uri(), clone)
    with serve_app(Response("Out of order\n", status)) as url, pytest.raises(FetchError):
        mirror(url, clone)
    assert "slugify" in git(clone, "show", "HEAD:shop/text.py")


@pytest.mark.parametrize("file_count", [1, 120], ids=["loose", "packed"])
def test_a_full_disk_preserves_the_clone(shop, clone, file_count):
    mirror(shop.path.as_uri(), clone)
    shop.commit(
        {f"{number}.bin": os.urandom(MAX_BYTES // file_count) for number in range(file_count)}
    )
    with limit_file_size(MAX_BYTES // 2), pytest.raises(StorageError) as error:
        mirror(shop.path.as_uri(), clone)
    assert not isinstance(error.value, DamagedCacheError)
    assert "slugify" in git(clone, "show", "HEAD:shop/text.py")
    assert not list(clone.rglob("tmp_*"))


def test_an_unchanged_remote_needs_only_git_fetch(shop, clone, tmp_path, monkeypatch):
    mirror(shop.path.as_uri(), clone)
    monkeypatch.setenv("GIT_TRACE", str(trace := tmp_path / "trace"))
    mirror(shop.path.as_uri(), clone)
    lines = trace.read_text().splitlines()
    commands = {line.split("built-in: git ")[1].split()[0] for line in lines if "built-in" in line}
    assert commands - {"upload-pack", "rev-list"} == {"fetch"}


def test_the_authorization_header_is_not_sent_after_a_redirect(shop, clone):
    received_headers = []

    @Request.application
    def target_app(request):
        received_headers.append(request.headers.get("Authorization"))
        return serve_git_request(request, shop, request.path[1:])

    with serve_app(target_app) as target_url:
        redirecting_app = Request.application(
            lambda request: redirect(target_url + request.full_path)
        )
        with serve_app(redirecting_app) as url:
            with pytest.raises(FetchError, match="302"):
                mirror(url, clone, authorization="Bearer secret")
            mirror(url, clone)
    assert set(received_headers) == {None}


def test_a_clone_ignores_the_users_template_directory(shop, clone, tmp_path, monkeypatch):
    (hooks := tmp_path / "template" / "hooks").mkdir(parents=True)
    (hooks / "reference-transaction").write_text("#!/bin/sh\n")
    monkeypatch.setenv("GIT_TEMPLATE_DIR", str(hooks.parent))
    assert not (mirror(shop.path.as_uri(), clone) / "hooks").exists()


@pytest.mark.parametrize("protocol", ["0", "2"])
@pytest.mark.parametrize(("remote", "default"), [("sha256", "sha1"), ("sha1", "sha256")])
def test_a_clone_has_the_remotes_object_format(
    tmp_path, clone, monkeypatch, remote, default, protocol
):
    repo = Repo(tmp_path / "remote", f"--object-format={remote}")
    (tmp_path / "config").write_text(f"[protocol]\nversion = {protocol}\n")
    monkeypatch.setenv("GIT_CONFIG_GLOBAL", str(tmp_path / "config"))
    monkeypatch.setenv("GIT_DEFAULT_HASH", default)
    for url in (repo.path.as_uri(), f"{repo.path.as_uri()}/.git"):
        head = repo.commit({"a.py": url})
        assert git(mirror(url, clone), "rev-parse", "HEAD") == head


def test_the_directory_may_be_a_string(shop, clone):
    assert mirror(shop.path.as_uri(), str(clone)) == clone
    assert git(clone, "rev-parse", "HEAD") == shop.git("rev-parse", "HEAD")
