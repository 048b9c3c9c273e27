"""Ignored paths, similar reports, and untrusted refs."""

from datetime import UTC, datetime

import pytest

from localizer import FixedReport
from tests.support.repos import get_file_paths

REPORT = "The discount makes the total price negative"
FORM = """
### Checklist
- [x] I searched the existing tickets and read the contributing guide
Kindly attach whichever diagnostics our volunteers might require during triage.
### Environment
numpy==1.26.4
OS: Ubuntu 22.04
"""
FIXED_ISSUES = [
    ("Discount makes the total price negative", "A voucher above the subtotal of the cart."),
    ("Receipts are sent twice", "The SMTP connection retries."),
    ("Slugs keep their accents", "slugify leaves them in."),
    ("Checkout button is invisible", "Only with the dark theme."),
    ("Crash", ""),
]


def create_fixed_reports(count):
    fixed_at = datetime(2024, 1, 1, tzinfo=UTC)
    return [
        FixedReport(f"[Bug] {title}", body + FORM, ["a.py"], "f" * 40, fixed_at, id=str(index))
        for index, (title, body) in enumerate(FIXED_ISSUES[:count])
    ]


@pytest.mark.parametrize("embedded", [False, True])
def test_ignored_paths_are_excluded_from_suggestions_and_confidence(localizer, shop, embedded):
    engine, checked_paths = localizer(shop), []
    engine.index(embeddings=embedded)

    def ignore(path):
        checked_paths.append(path)
        return path == "shop/cart.py"

    baseline, result = engine.locate(REPORT), engine.locate(REPORT, top=50, ignore=ignore)
    assert set(get_file_paths(result)) == set(get_file_paths(baseline)) - {"shop/cart.py"}
    assert {method.path for method in result.methods} <= set(get_file_paths(result))
    assert result.confidence < baseline.confidence
    assert engine.locate(REPORT, top=50, ignore=ignore) == result
    assert len(checked_paths) == len(set(checked_paths))
    assert engine.locate(REPORT, ignore=lambda path: False) == baseline


def test_all_paths_or_all_but_one_are_ignored(localizer, shop):
    engine = localizer(shop, threshold=0)
    result = engine.locate(REPORT, ignore=lambda path: not path.endswith(".html"))
    assert (get_file_paths(result), result.methods) == (["shop/templates/checkout.html"], ())
    result = engine.locate(REPORT, ignore=lambda path: True)
    assert (result.answered, result.files, result.methods) == (False, (), ())


@pytest.mark.parametrize("count", [1, 2, 5])
def test_only_reports_above_the_threshold_are_similar(localizer, shop, count):
    engine = localizer(shop, fixed_reports=create_fixed_reports(count))
    similar = engine.similar(
        "Negative total price after a discount", "My cart has a voucher." + FORM
    )
    assert [report.id for report in similar] == ["0"]
    assert engine.similar("[Bug] Login page times out", FORM) == ()
    assert engine.similar("[Bug] Crash", FORM) == ()
    assert engine.similar("", None) == ()


def test_similar_handles_no_reports_and_duplicates(localizer, shop):
    assert localizer(shop).similar(REPORT) == ()
    assert (
        len(
            localizer(shop, fixed_reports=create_fixed_reports(1) * 4).similar(
                *FIXED_ISSUES[0], top=2
            )
        )
        == 2
    )


def test_published_refs(localizer, shop):
    first = shop.git("rev-parse", "HEAD")
    shop.git("tag", "v1.2")
    shop.git("tag", "a-blob", "HEAD:README.md")
    dropped = shop.commit({"secret.py": "x = 1\n"})
    shop.git("reset", "--hard", first)
    shop.git("update-ref", "refs/pull/1/head", dropped)
    head = shop.commit({"new.py": "x = 1\n"}, date="2024-02-01T00:00:00Z")
    shop.git("tag", "--annotate", "-m", "Second", "release/2")
    engine = localizer(shop)

    expected = {"v1.2": first, "1.2": first, first[:7].upper(): first}
    expected |= dict.fromkeys(["HEAD", "main", "release/2", head], head)
    assert {ref: engine.published(ref) for ref in expected} == expected
    unknown = ["", "nope", "--all", "main~1", "main^", "@", ":/Start", "HEAD@{1}", "a\0", "\ud800"]
    unknown += [dropped, first[:6], f"{first}\n", "a-blob", "pull/1/head", "ORIG_HEAD", "release"]
    assert [ref for ref in unknown if engine.published(ref)] == []
    assert engine.ref_names()[:3] == ["release/2", "main", "v1.2"]
    assert engine.paths("v1.2") == shop.git("ls-tree", "-r", "--name-only", "v1.2").split("\n")
