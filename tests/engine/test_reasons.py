"""Only rows with checkable evidence are shown."""

import pytest

from localizer import NO_EVIDENCE
from tests.support.repos import SHOP
from tests.support.tracker import NAMES

PARTS = {f"shop/part{n}.py": f"def run{n}(everything):\n    return everything\n" for n in range(9)}
FILES = (
    SHOP
    | PARTS
    | {
        "CHANGES.rst": "Fixed the subtotal and discount in total_price.\n",
        "shop/discount/__init__.py": "",
        "shop/sample.py": "def process(foo, shop):\n    return foo.payload(shop.gateway)\n",
    }
)


@pytest.fixture
def engine(localizer, repo):
    repo.commit(FILES)
    return localizer(repo)


def list_reasons(result):
    return [reason for row in (*result.files, *result.methods) for reason in row.reasons]


def test_a_changelog_and_an_empty_file_are_ranked_but_not_shown(engine):
    result = engine.locate("Wrong subtotal and discount in total_price", top=100)
    probabilities = {file.path: file.probability for file in result.files}
    assert probabilities["CHANGES.rst"] == probabilities["shop/discount/__init__.py"] == 0
    assert [file.path for file in result.select_shown_files(5)] == ["shop/cart.py"]


def test_common_words_and_placeholders_are_not_quoted(engine):
    reasons = " ".join(list_reasons(engine.locate("everything foo subtotal", top=100)))
    assert "`subtotal`" in reasons and "`everything`" not in reasons and "`foo`" not in reasons


@pytest.mark.parametrize(
    ("code", "is_ours"),
    [("def process(row):\n    print(row)\nprocess(1)", False), (FILES["shop/sample.py"], True)],
)
def test_a_function_that_the_report_defines_is_ours_only_if_it_is_a_quote(engine, code, is_ours):
    reasons = list_reasons(engine.locate("It broke", f"```python\n{code}\n```", top=100))
    assert ("defines `process`" in reasons) == is_ours


def test_only_a_close_commit_is_cited_with_its_subject(localizer, shop):
    commit = shop.commit({"shop/mail.py": "x = 1\n"}, "Retry bounced newsletters")
    shop.commit(
        {"shop/text.py": "y = 1\n"}, "Rework locales, plurals, quotes, dashes and bounced glyphs"
    )
    reasons = list_reasons(localizer(shop).locate("Bounced newsletters get no retry"))
    cited = {reason for reason in reasons if "similar" in reason}
    assert cited == {f"changed by the similar commit {commit[:7]}, `Retry bounced newsletters`"}


def test_the_first_method_has_its_matching_lines(engine):
    assert engine.locate("`total_price` has a wrong discount").methods[0].matching_lines[-1] == 7


def test_a_message_is_quoted_as_the_report_has_it(localizer, shop):
    source = 'def pay(n):\n    fail(f"Can\'t charge {n}: the Gateway::retry_limit was exceeded")\n'
    shop.commit({"shop/pay.py": source})
    body = "Can't charge 12: the Gateway::retry_limit was exceeded"
    expected = "produces the message `Can't charge … the Gateway::retry_limit was exceeded`"
    assert expected in localizer(shop).locate("Payment fails", body).methods[0].reasons


def test_a_row_quotes_each_word_once(engine):
    reasons = engine.locate("`total_price` has a wrong subtotal").files[0].reasons
    assert " ".join(reasons).count("`total_price`") == 1


@pytest.mark.parametrize(("count", "expected"), [(1, False), (2, True)])
def test_a_long_report_must_repeat_a_plain_word_for_a_quote(engine, count, expected):
    body = " ".join([*NAMES[:60], *["subtotal"] * count])
    reasons = " ".join(list_reasons(engine.locate("It broke", body)))
    assert ("`subtotal`" in reasons) == expected


def test_a_cited_file_does_not_quote_its_own_name(engine):
    reasons = engine.locate("See shop/cart.py").files[0].reasons
    assert reasons[0] == "named in the report" and "`cart`" not in " ".join(reasons)


def test_a_word_of_the_class_name_is_no_reason_for_each_method(localizer, shop):
    methods = "".join(f"    def {name}(self):\n        pass\n" for name in ("open", "redeem"))
    shop.commit({"shop/extra.py": f"class Voucher:\n{methods}"})
    result = localizer(shop).locate("Cannot redeem any vouchers")
    reasons = {method.name: " ".join(method.reasons).lower() for method in result.methods}
    assert "`redeem`" in reasons["Voucher.redeem"] and "`voucher" not in reasons["Voucher.open"]


def test_a_common_word_is_not_cited_as_a_methods_name(localizer, repo):
    repo.commit(FILES | {"shop/all.py": "def everything():\n    pass\n"})
    result = localizer(repo).locate("It broke", "I called `everything()`.", top=100)
    assert "the report names `everything`" not in list_reasons(result)


def test_earlier_fixes_alone_are_a_reason_for_the_first_file_only(localizer, shop):
    for number in range(3):
        shop.commit({"shop/legacy.py": f"x = {number}\n"}, "Fix")
    result = localizer(shop).locate("`total_price` has a wrong discount", top=100)
    [legacy] = [file for file in result.files if file.path == "shop/legacy.py"]
    assert (legacy.reasons, legacy.probability) == (NO_EVIDENCE, 0)
