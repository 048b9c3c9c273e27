"""Temporary git repositories."""

import os
import subprocess
from dataclasses import replace
from pathlib import Path

SHOP = {
    "shop/text.py": '''import re


def slugify(value):
    """Lower the case and join the words with hyphens."""
    return re.sub(r"\\W+", "-", value.lower())


def truncate(value, limit):
    return value[:limit]
''',
    "shop/cart.py": """class Cart:
    def add_item(self, item):
        self.items.append(item)

    def total_price(self):
        subtotal = sum(item.price for item in self.items)
        return subtotal - self.discount
""",
    "shop/mail.py": """def send_receipt(address, order):
    connection = open_smtp()
    connection.deliver(address, order.summary())
""",
    "shop/templates/checkout.html": "<form><button>Pay with voucher</button></form>\n",
    "tests/test_text.py": """def test_slugify():
    assert slugify("A b") == "a-b"
""",
    "README.md": "A shop with a cart, receipts and slugs.\n",
}


def git(directory, *arguments, stdin=None, env=None):
    identity = ("-c", "user.name=test", "-c", "user.email=test@example.com")
    return subprocess.run(
        ["git", "-C", directory, *identity, *arguments],
        input=stdin,
        env={**os.environ, **(env or {})},
        check=True,
        capture_output=True,
        text=True,
    ).stdout.strip()


class Repo(os.PathLike):
    def __init__(self, path, *init_options):
        self.path = Path(path)
        self.path.mkdir(parents=True)
        self.git("init", "--initial-branch=main", *init_options)

    def __fspath__(self):
        return str(self.path)

    def git(self, *arguments, **options):
        return git(self.path, *arguments, **options)

    def commit(self, files, message="Change", date="2024-01-01T00:00:00Z"):
        """Commit `files` (path to content, or None to delete) and return the commit id."""
        for name, content in files.items():
            file = self.path / name
            file.parent.mkdir(parents=True, exist_ok=True)
            if content is None:
                file.unlink()
            else:
                file.write_bytes(content if isinstance(content, bytes) else content.encode())
        self.git("add", "--all", "--force")
        dates = {"GIT_AUTHOR_DATE": date, "GIT_COMMITTER_DATE": date}
        self.git("commit", "--allow-empty", "--allow-empty-message", "-m", message, env=dates)
        return self.git("rev-parse", "HEAD")

    def clone(self, destination, *options):
        self.git("config", "uploadpack.allowFilter", "true")
        self.git("clone", *options, self.path.as_uri(), destination)
        return destination


def snapshot_directory(directory):
    """Return the size and modification time of every entry under `directory`."""
    return {
        path: (path.stat().st_size, path.stat().st_mtime_ns) for path in Path(directory).rglob("*")
    }


def remove_details(result):
    """Return `result` without the fields that only `locate` computes."""
    methods = tuple(replace(method, matching_lines=()) for method in result.methods)
    return replace(result, methods=methods, suspect_commits=(), already_fixed=None)


def get_file_paths(result):
    return [file.path for file in result.files]
