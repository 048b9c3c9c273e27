"""Evidence that identifies the fix outranks a file that only shares the report's words."""

import pytest

from tests.support.repos import SHOP
from tests.support.retrieval import retrieve_candidates
from tests.support.tracker import NAMES

_COMPONENT = "<template><p/></template>\n<script>\nfunction update() {}\n</script>\n"
FILES = SHOP | {
    "pyproject.toml": '[project]\nname = "shop"\ndependencies = ["attrs"]\n',
    "package.json": '{"name": "shop-web"}',
    "examples/requirements.txt": "shop\n",
    "shop/alerts.py": 'def show_failure():\n    """Reports a program failure."""\n',
    "shop/quota.py": "import yaml\n\ndef load():\n    pass\n\ndef enforce(limit):\n"
    '    raise ValueError(f"the basket permits only {limit} parcels")\n',
    "docs/receipts.md": "Call `send_receipt(email, order)` to mail a receipt.\n",
    "docs/changes.md": "`send_receipt(email, order)` mails a receipt.\n",
    **{f"web/{name}.vue": _COMPONENT for name in ("DatePicker", "DateRangePicker")},
    "web/picker/date.ts": "// date picker\nexport function getDatePickerDefault() {}\n",
}


@pytest.fixture
def engine(localizer, repo):
    repo.commit(FILES)
    return localizer(repo)


@pytest.mark.parametrize(
    "body",
    [
        "See shop/quota.py:7",
        "https://github.com/acme/shop/blob/main/shop/quota.py#L7",
        "It prints: the basket permits only 3 parcels",
        "It happens in `enforce`.",
    ],
)
def test_exact_evidence_outranks_the_words_of_the_title(engine, body):
    result = engine.locate("Program failure", body)
    assert (result.files[0].path, result.methods[0].name) == ("shop/quota.py", "enforce")


@pytest.mark.parametrize(
    ("title", "body", "path"),
    [
        ("Docs: wrong argument", "`send_receipt(email, order)` has `address`.", "docs/receipts.md"),
        ("Typo in the documentation of `send_receipt`", "", "docs/receipts.md"),
        ("`send_receipt` fails although the docs allow it", "", "shop/mail.py"),
        ("It does not start", "ModuleNotFoundError: No module named 'yaml'", "pyproject.toml"),
        ("date-picker ignores a click", "", "web/DatePicker.vue"),
        ("`DateRangePicker` ignores a click", "", "web/DateRangePicker.vue"),
    ],
)
def test_a_page_a_manifest_or_a_component_comes_first(engine, title, body, path):
    assert engine.locate(title, body).files[0].path == path


@pytest.mark.parametrize(
    "body",
    [
        "No module named 'shop.quota'",
        "No module named 'quota'",
        "No module named 'unrelated_library'",
        "Cannot find module './date'",
    ],
)
def test_a_missing_module_that_is_no_dependency_lifts_no_manifest(engine, body):
    assert not retrieve_candidates(engine, "It broke", body).files.signals["manifest"].scores.any()


def test_a_missing_module_in_a_long_report_does_not_outrank_the_named_code(engine):
    body = f"`send_receipt` in shop/mail.py fails. {' '.join(NAMES[:60])}\nNo module named 'yaml'"
    paths = [file.path for file in engine.locate("No receipt is delivered", body).files]
    assert paths[0] == "shop/mail.py" and "pyproject.toml" in paths[:3]
