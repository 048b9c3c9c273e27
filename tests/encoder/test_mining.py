"""Mining of positives, siblings and negatives, and the text that the encoder reads."""

import json

import pytest
from hypothesis import given
from hypothesis import strategies as st

from localizer import Encoder, Localizer
from localizer.core.progress import ignore_progress
from localizer.encoding.text_formats import CODE_FORMAT, WORDS_FORMAT
from localizer.index.indexer import Indexer
from localizer.replay.datasets import UNKNOWN_DATE, parse_issues
from localizer.training.encoder.mining import (
    iterate_commit_reports,
    mine_training_corpus,
    mine_validation_corpus,
)
from tests.support.repos import SHOP

TRACEBACK = """The total is wrong.

Traceback (most recent call last):
  File "/srv/shop/mail.py", line 3, in send_receipt
  File "/srv/shop/cart.py", line 7, in total_price
TypeError: bad operand"""
LONG_MESSAGE = "Apply the discount once\n\nThe subtotal of a cart had its discount taken off twice."


@pytest.fixture
def indexer(shop, home):
    return Indexer(shop, home, ignore_progress)


def create_issue(repo, title="The discount is subtracted twice", line=7, **row):
    row = {"title": title, "base_commit": repo.git("rev-parse", "HEAD"), **row}
    row = {"files": ["shop/cart.py"], "lines": {"shop/cart.py": [[line, line]]}, **row}
    return parse_issues([json.dumps(row)], "rows", UNKNOWN_DATE)[0]


def get_names(corpus, indices):
    return [corpus.functions["words-1"][index].split(" . ")[1].split(" :")[0] for index in indices]


def test_a_report_gets_its_function_siblings_and_source_negatives(shop, indexer):
    issue = create_issue(shop, body="It shows in the receipt.")
    corpus = mine_training_corpus("acme/shop", [issue], indexer)
    [report] = corpus.reports
    assert (get_names(corpus, report.positives), report.positive_ranks) == (["total price"], [1])
    assert get_names(corpus, report.siblings) == ["add item"]
    negatives = get_names(corpus, report.lexical_negatives)
    assert sorted(negatives) == ["add item", "send receipt", "slugify", "truncate"]
    assert negatives[0] == "send receipt"


def test_a_function_that_no_stage_matches_has_the_last_rank(shop, indexer):
    corpus = mine_training_corpus("acme/shop", [create_issue(shop, "Hyphens are lost")], indexer)
    assert corpus.reports[0].positive_ranks == [5]


def test_rows_with_no_changed_source_function_are_skipped(shop, indexer):
    issues = [
        create_issue(shop, line=4),
        create_issue(shop, base_commit="f" * 40),
        create_issue(shop, title=""),
        create_issue(shop, files=["tests/test_text.py"], lines={"tests/test_text.py": [[2, 2]]}),
    ]
    assert mine_training_corpus("acme/shop", issues, indexer).reports == []
    assert mine_validation_corpus("acme/shop", issues, indexer).reports == []


def test_each_report_has_its_own_version_of_a_function(shop, indexer):
    older = create_issue(shop)
    changed = SHOP["shop/cart.py"].replace("discount", "rebate")
    shop.commit({"shop/cart.py": changed}, date="2024-02-01T00:00:00Z")
    corpus = mine_training_corpus("acme/shop", [create_issue(shop), older], indexer)
    [first], [second] = (report.positives for report in corpus.reports)
    assert corpus.functions["words-1"][first].endswith("discount")
    assert corpus.functions["words-1"][second].endswith("rebate")
    assert corpus.version_groups[first] == corpus.version_groups[second]


def test_validation_ranks_the_source_functions_of_each_issues_own_commit(shop, indexer):
    older = create_issue(shop)
    generated = "# @generated\ndef stub(): pass\n"
    shop.commit({"shop/mail.py": None, "shop/stubs.py": generated})
    corpus = mine_validation_corpus("acme/shop", [older, create_issue(shop)], indexer)
    counts = [sum(len(corpus.files[file]) for file in report.files) for report in corpus.reports]
    assert counts == [5, 4]


def test_only_small_commits_with_descriptive_messages_are_reports(shop, indexer):
    def commit_cart(word, message):
        source = SHOP["shop/cart.py"].replace("discount", word)
        return shop.commit({"shop/cart.py": source}, message)

    expected = commit_cart("rebate", f"{LONG_MESSAGE}\n\nSigned-off-by: test")
    commit_cart("voucher", "Update")
    reverted = commit_cart("coupon", LONG_MESSAGE)
    commit_cart("voucher", f"Revert it\n\nThis reverts commit {reverted}. {LONG_MESSAGE}")
    shop.commit({"README.md": "Text"}, LONG_MESSAGE)
    shop.commit({f"shop/new{number}.py": "" for number in range(4)}, LONG_MESSAGE)
    issues = list(iterate_commit_reports(indexer))
    assert [issue.fix_commit for issue in issues] == [expected]
    corpus = mine_training_corpus("acme/shop", issues, indexer)
    assert get_names(corpus, corpus.reports[0].positives) == ["total price"]
    assert "signed" not in corpus.reports[0].texts["words-1"]


@pytest.mark.parametrize("text_format", [CODE_FORMAT, WORDS_FORMAT], ids=lambda f: f.name)
def test_mining_reads_the_text_that_the_pipeline_embeds(shop, indexer, adapter_file, text_format):
    texts = set()

    class RecordingEncoder(Encoder):
        def embed(self, batch, max_tokens):
            texts.update(batch)
            return super().embed(batch, max_tokens)

    shop.commit({".github/ISSUE_TEMPLATE.md": "Describe the steps that reproduce the bug\n"})
    issue = create_issue(shop, body=f"Describe the steps that reproduce the bug\n{TRACEBACK}")
    encoder = RecordingEncoder(adapter=adapter_file if text_format is WORDS_FORMAT else "")
    Localizer(shop, encoder=encoder).locate(issue.title, issue.body)
    corpus = mine_validation_corpus("acme/shop", [issue], indexer)
    assert {corpus.reports[0].texts[text_format.name], *corpus.functions[text_format.name]} <= texts


def test_a_report_has_its_frames_function_names(shop, indexer):
    issue = create_issue(shop, body=TRACEBACK)
    [report] = mine_training_corpus("acme/shop", [issue], indexer).reports
    assert report.texts["words-1"].split("\n")[1] == " cart total price mail send receipt"
    assert report.texts["code-2"].split("\n")[1] == "cart.total_price mail.send_receipt"


def test_a_function_is_its_path_its_name_and_its_distinct_words():
    code = b"public void sendHTTPRequest(Url url) { return conv2d(url, retry_count, retry); }"
    text = WORDS_FORMAT.format_function("src/net/WebClient.java", "WebClient.sendHTTPRequest", code)
    assert text == " src net / web client . send http request : url conv2 retry count"


@given(st.text(), st.text(), st.binary())
def test_any_function_has_distinct_words_after_its_header(path, name, code):
    header, _, body = WORDS_FORMAT.format_function(path, name, code).partition(" :")
    words = body.split()
    assert len(set(words)) == len(words) and not set(words) & set(header.split())
