"""A source file gives the same result in each encoding and with each kind of line end."""

import pytest

from localizer.core.progress import ignore_progress
from localizer.git.diff import find_changed_lines
from localizer.index.indexer import Indexer
from tests.support.repos import SHOP

PATH = "src/Invoice.cs"
SOURCE = """namespace Shop {
  // Größe
  class Invoice {
    public int Total() { return 1; }
    public int ApplyDiscount(int n) {
      return n - 1;
    }
  }
}
"""
ENCODERS = {
    "utf-8-sig": lambda text: text.encode("utf-8-sig"),
    "utf-16": lambda text: text.encode("utf-16"),
    "utf-16-be": lambda text: f"\ufeff{text}".encode("utf-16-be"),
    "utf-32": lambda text: text.encode("utf-32"),
    "cr": lambda text: text.replace("\n", "\r").encode(),
    "cr with a final lf": lambda text: text.replace("\n", "\r", 8).encode(),
}


@pytest.mark.parametrize("encode", ENCODERS.values(), ids=ENCODERS)
def test_ranking_text_and_changed_lines_match_utf_8(localizer, repo, home, tmp_path, encode):
    first_commit = repo.commit(SHOP | {PATH: SOURCE})
    expected = localizer(repo, home=tmp_path / "utf-8").locate("ApplyDiscount throws")
    repo.git("update-ref", "-d", "HEAD")
    commit = repo.commit({PATH: encode(SOURCE)})
    engine = localizer(repo)
    result = engine.locate("ApplyDiscount throws")
    assert commit != first_commit
    assert (result.files, result.methods) == (expected.files, expected.methods)
    assert (result.methods[0].start_line, result.methods[0].end_line) == (5, 7)
    assert engine.read([PATH]) == {PATH: SOURCE}

    fix = repo.commit({PATH: encode(SOURCE.replace("n - 1", "n - 2"))})
    objects = Indexer(repo, home, ignore_progress).objects
    assert find_changed_lines(objects, commit, fix, [PATH]) == {PATH: [(6, 6)]}


def test_a_cr_inside_a_line_is_not_a_line_end(localizer, repo):
    repo.commit({"a.js": "/* a\rb */\nfunction widget() {}\n"})
    assert localizer(repo).locate("widget").methods[0].start_line == 2
