"""Reads the `linguist-*` attributes of a tree with `git check-attr`."""

import os
from collections import defaultdict
from collections.abc import Collection, Mapping
from itertools import batched
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any, NamedTuple

from localizer.git.objects import ObjectStore


class LinguistAttributes(NamedTuple):
    """The attributes that `.gitattributes` sets for one path. None means unspecified."""

    vendored: bool | None = None
    generated: bool | None = None
    documentation: bool | None = None
    language: str | None = None


def read_linguist_attributes(
    objects: ObjectStore, tree: Mapping[str, str], paths: Collection[str]
) -> dict[str, LinguistAttributes]:
    """Return the attributes of each of `paths` that has any."""
    blobs = {path: blob for path, blob in tree.items() if f"/{path}".endswith("/.gitattributes")}
    contents = objects.read_blobs(objects.read_sizes(blobs.values()))
    if not any(b"linguist-" in content for content in contents.values()):
        return {}
    entries = "".join(f"100644 {b}\t{path}\0" for path, b in blobs.items() if b in contents)
    # A temporary index replaces `check-attr --source`, which needs git 2.40. We support 2.31.
    with TemporaryDirectory() as directory:
        env = {"GIT_INDEX_FILE": str(Path(directory, "index")), "GIT_ATTR_NOSYSTEM": "1"}
        objects.run_git("update-index", "-z", "--index-info", stdin=os.fsencode(entries), env=env)
        output = objects.run_git(
            *("-c", f"core.attributesFile={os.devnull}", "check-attr", "--cached", "--stdin", "-z"),
            *(f"linguist-{name}" for name in LinguistAttributes._fields),
            stdin=os.fsencode("".join(f"{path}\0" for path in paths)),
            env=env,
        )
    fields: defaultdict[str, dict[str, Any]] = defaultdict(dict)
    for path, attribute, value in batched(os.fsdecode(output).split("\0")[:-1], 3, strict=True):
        if value != "unspecified":
            name = attribute.removeprefix("linguist-")
            fields[path][name] = value if name == "language" else value not in ("unset", "false")
    return {path: LinguistAttributes(**values) for path, values in fields.items()}
