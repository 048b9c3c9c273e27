"""The language model stage through the library and the command line."""

import json
import time
from dataclasses import replace

import pytest
from flask import Response

from localizer import LlmSettings, LocalizerError
from localizer.cli.main import main
from tests.behaviour.conftest import TITLE, VAGUE_TITLE
from tests.support.fake_llm import FakeLlm, create_completion
from tests.support.postgres import find_free_port
from tests.support.repos import SHOP, get_file_paths
from tests.support.tracker import write_rows


def assert_is_local(result, expected):
    assert (result.reranker, result.llm) == ("local", None)
    assert replace(result, reranker_reason=expected.reranker_reason, llm_failure=None) == expected


@pytest.fixture
def local_result(localizer, shop):
    return localizer(shop, llm=False).locate(TITLE)


def test_the_reply_reorders_methods_and_files_but_keeps_scores_and_reasons(
    llm, localizer, shop, local_result
):
    assert llm.requests == []
    llm.picks = {"send_receipt": 3, "shop/templates/checkout.html": 1, "truncate": 999}
    result = localizer(shop).locate(TITLE)
    assert [(m.name, m.line) for m in result.methods[:3]] == [
        ("send_receipt", 3),
        ("truncate", None),
        ("slugify", None),
    ]
    expected_paths = ["shop/mail.py", "shop/templates/checkout.html", "shop/text.py"]
    assert get_file_paths(result)[:3] == expected_paths
    for rows, local_rows in (
        (result.files, local_result.files),
        (result.methods, local_result.methods),
    ):
        assert [row.score for row in rows] == [row.score for row in local_rows]
        changed = {(r.path, r.reasons) for r in rows} - {(r.path, r.reasons) for r in local_rows}
        assert {reasons for _, reasons in changed} == {("chosen by the language model",)}
    assert (result.reranker, result.confidence) == ("llm", local_result.confidence)
    local_rank = get_file_paths(local_result).index("shop/mail.py") + 1
    assert result.llm.agreement == round(1 / local_rank, 4)
    assert (result.llm.confidence, result.llm.prompt_tokens, result.llm.reply_tokens) == (
        0.9,
        900,
        30,
    )
    assert llm.requests[0]["response_format"]["json_schema"]["strict"]


def test_a_pick_beyond_top_is_returned_with_its_location_at_the_head(llm, localizer, shop):
    old = shop.git("rev-parse", "HEAD")
    shop.commit(
        {"shop/mail.py": None, "shop/post.py": SHOP["shop/mail.py"]}, date="2024-02-01T00:00:00Z"
    )
    result = localizer(shop).locate(TITLE, ref=old, top=1)
    assert (get_file_paths(result), result.head.files) == (["shop/mail.py"], ("shop/post.py",))
    assert [(m.path, m.name) for m in result.head.methods] == [("shop/post.py", "send_receipt")]


def test_a_pick_can_be_in_a_file_beyond_the_first_ten(llm, localizer, repo):
    repo.commit({f"{name}.py": f"def load_{name}():\n    pass\n" for name in "abcdefghijklmnop"})
    last_path = get_file_paths(localizer(repo, llm=False).locate("It fails to load", top=16))[-1]
    llm.picks = {f"load_{last_path[0]}": 1}
    assert get_file_paths(localizer(repo).locate("It fails to load"))[0] == last_path


def test_ignored_files_and_reports_without_a_match_are_not_sent(llm, localizer, shop):
    engine = localizer(shop)
    assert engine.locate(VAGUE_TITLE).reranker_reason == "the report matches no code"
    assert llm.requests == []
    engine.locate(TITLE, ignore=lambda path: path == "shop/cart.py")
    assert "cart" not in llm.get_prompt().replace("with a cart", "")


def test_a_notebooks_outputs_are_not_sent(llm, localizer, shop):
    output = {"output_type": "stream", "text": ["forecast revenue secret\n"]}
    cell = {"cell_type": "code", "outputs": [output], "source": ["forecast = revenue * 2\n"]}
    shop.commit({"forecast.ipynb": json.dumps({"cells": [cell]}, indent=1)})
    localizer(shop).locate("forecast.ipynb has the wrong revenue")
    assert "forecast = revenue * 2" in llm.get_prompt() and "secret" not in llm.get_prompt()


def test_a_veto_silences_a_confident_answer(llm, localizer, shop, local_result):
    llm.is_defect = False
    result = localizer(shop).locate(TITLE)
    assert (local_result.answered, result.answered, result.confidence) == (True, False, 0.0001)
    assert result.llm.local_confidence == local_result.confidence
    assert result.methods[0].name == "send_receipt"


def test_the_model_cannot_override_the_gate(llm, localizer, shop):
    llm.confidence = 100
    assert not localizer(shop, threshold=1).locate(TITLE).answered


def stream_padding():
    def generate_padding():
        for _ in range(40):
            yield " "
            time.sleep(0.05)

    return Response(generate_padding())


@pytest.mark.parametrize(
    ("respond", "failure", "reason"),
    [
        (lambda: time.sleep(1), "timeout", "did not reply in 0.3 s"),
        (stream_padding, "timeout", "did not reply in 0.3 s"),
        (lambda: ({"error": TITLE}, 500), "error", "HTTP 500"),
        (lambda: ({}, 401), "error", "check LOCALIZER_LLM_API_KEY"),
        (lambda: ({}, 429, {"Retry-After": "1"}), "rate_limit", "rate limit"),
        (lambda: ("", 307, {"Location": "/v1/chat/completions"}), "error", "HTTP 307"),
        (lambda: "<html>Sign in</html>", "error", "no chat completion"),
        (lambda: {"choices": []}, "error", "no chat completion"),
        (lambda: "x" * 3_000_000, "error", "over 2 MB"),
        (lambda: create_completion("The bug is in slugify."), "invalid", "is invalid"),
        (lambda: create_completion(None), "invalid", "is invalid"),
        (lambda: create_completion('{"is_def', "length"), "invalid", "LOCALIZER_LLM_REPLY_TOKENS"),
    ],
)
def test_the_local_ranking_stands_after_a_failure(
    llm, localizer, shop, local_result, respond, failure, reason
):
    settings = LlmSettings(llm.url, "m", timeout_seconds=0.3 if failure == "timeout" else 60)
    llm.responders.append(respond)
    result = localizer(shop, llm=settings).locate(TITLE)
    assert_is_local(result, local_result)
    assert (result.llm_failure, len(llm.requests)) == (failure, 1)
    assert reason in result.reranker_reason and TITLE not in result.reranker_reason


def test_an_unreachable_endpoint_is_suspended(localizer, shop, local_result):
    engine = localizer(shop, llm=LlmSettings(f"http://127.0.0.1:{find_free_port()}/v1", "m"))
    results = [engine.locate(TITLE) for _ in range(4)]
    assert [result.llm_failure for result in results] == ["error"] * 3 + ["suspended"]
    assert_is_local(results[-1], local_result)


def test_an_unusable_cache_costs_no_answer(llm, localizer, shop, home, local_result):
    (home / "llm.sqlite").write_text("corrupt " * 100)
    result = localizer(shop).locate(TITLE)
    assert_is_local(result, local_result)
    assert "llm.sqlite cannot be used" in result.reranker_reason


def test_rejected_parameters_are_dropped_and_not_sent_again(llm, localizer, shop):
    llm.fail_once(400, "Unsupported parameter: 'max_tokens'")
    llm.fail_once(422, "Unknown field: response_format")
    engine = localizer(shop)
    assert [engine.locate(TITLE, body).reranker for body in ("", "Again")] == ["llm", "llm"]
    assert [sorted(request.keys() - {"model", "messages"}) for request in llm.requests] == [
        ["max_tokens", "response_format", "temperature"],
        ["max_completion_tokens", "response_format"],
        *[["max_tokens", "temperature"]] * 2,
    ]


def test_replies_are_cached_across_instances_and_failures_are_not(llm, localizer, shop, home):
    llm.fail_once(503)
    assert localizer(shop).locate(TITLE).reranker == "local"
    first = localizer(shop).locate(TITLE)
    llm.picks = {"truncate": None}
    assert (localizer(shop).locate(TITLE), len(llm.requests)) == (first, 2)
    assert localizer(shop).locate(TITLE, "Edited").methods[0].name == "truncate"
    assert b"slugify" not in (home / "llm.sqlite").read_bytes()


def test_the_daily_limit_counts_reported_tokens(llm, localizer, shop, monkeypatch):
    monkeypatch.setenv("LOCALIZER_LLM_DAILY_TOKENS", "3000")
    engine = localizer(shop)
    results = [engine.locate(TITLE, body) for body in ("one", "two", "three", "one")]
    assert [result.llm_failure for result in results] == [None, None, "daily_limit", None]
    assert len(llm.requests) == 2


def test_only_the_configured_key_is_sent_and_only_to_the_endpoint(
    llm, localizer, shop, monkeypatch
):
    with FakeLlm().serve() as other:
        for name in ("OPENAI_API_KEY", "OPENAI_ADMIN_KEY", "OPENAI_ORG_ID", "OPENAI_PROJECT_ID"):
            monkeypatch.setenv(name, "ambient")
        monkeypatch.setenv("OPENAI_CUSTOM_HEADERS", "X-Secret: ambient")
        monkeypatch.setenv("OPENAI_BASE_URL", other.url)
        monkeypatch.setenv("http_proxy", other.url.removesuffix("/v1"))
        for name in ("no_proxy", "NO_PROXY"):
            monkeypatch.delenv(name, raising=False)
        localizer(shop).locate(TITLE)
        monkeypatch.setenv("LOCALIZER_LLM_API_KEY", " sk-owner\n")
        localizer(shop).locate(TITLE, "Again")
        monkeypatch.delenv("LOCALIZER_LLM_URL")
        assert localizer(shop).locate(TITLE, "Unsent").reranker == "local"
    assert [headers.get("authorization") for headers in llm.headers] == [None, "Bearer sk-owner"]
    assert "ambient" not in str(llm.headers) and other.requests == []


@pytest.mark.parametrize(
    "url",
    [
        "http://h:1",
        " http://h:1/\n",
        "http://h:1/v1/",
        "HTTP://h:1/v1",
        "http://h:1/v1/chat/completions",
    ],
)
def test_urls_are_normalized(monkeypatch, url):
    monkeypatch.setenv("LOCALIZER_LLM_URL", url)
    monkeypatch.setenv("LOCALIZER_LLM_MODEL", "m")
    assert LlmSettings.from_environment() == LlmSettings("http://h:1/v1", "m")


@pytest.mark.parametrize(
    ("name", "value"),
    [
        ("URL", "localhost:8080"),
        ("URL", "https://user:hunter2@host/v1"),
        ("URL", "http://host:port/v1"),
        ("MODEL", " "),
        ("API_KEY", "Bearer hunter2"),
        ("PROMPT_TOKENS", "8k"),
        ("PROMPT_TOKENS", "10"),
        ("TIMEOUT", "0"),
        ("DAILY_TOKENS", "0"),
    ],
)
def test_an_invalid_setting_is_named(llm, monkeypatch, name, value):
    monkeypatch.setenv(f"LOCALIZER_LLM_{name}", value)
    with pytest.raises(LocalizerError, match=f"LOCALIZER_LLM_{name}") as error:
        LlmSettings.from_environment()
    assert "hunter2" not in str(error.value)


def test_locate_names_the_reranker(llm, shop, capsys):
    def run_locate(*options):
        assert main(["locate", TITLE, "--repo", str(shop.path), *options]) == 0
        return capsys.readouterr().out

    assert json.loads(run_locate("--json", "--no-llm"))["reranker"] == "local"
    llm.fail_once(500)
    assert "Local ranking: the endpoint responded with HTTP 500." in run_locate()
    output = json.loads(run_locate("--json"))
    assert (output["reranker"], output["methods"][0]["line"]) == ("llm", 3)
    assert "see line 3" in run_locate()
    assert len(llm.requests) == 2


def test_evaluate_exchanges_files_and_compares_both_rankings(llm, shop, tmp_path, capfd):
    issue = {
        "repo": "repo",
        "created_at": "2024-03-01",
        "base_commit": shop.git("rev-parse", "HEAD"),
    }
    fix = {"title": TITLE, "files": ["shop/mail.py"], "lines": {"shop/mail.py": [[2, 2]]}}
    rows = [issue | fix | {"id": f"issue-{n}", "body": body} for n, body in enumerate("ab")]
    data, requests, replies = (
        write_rows(tmp_path / "data.jsonl", rows),
        tmp_path / "a",
        tmp_path / "b",
    )

    def evaluate(*options, status=0):
        arguments = ["evaluate", data, "--repos", tmp_path, "--json", *options]
        assert main(list(map(str, arguments))) == status
        output, errors = capfd.readouterr()
        return errors if status else json.loads(output)

    assert "Both rankings" not in evaluate("--no-llm")
    assert "is not a directory" in evaluate("--llm-replies", replies, status=1)
    evaluate("--llm-requests", requests)
    answered, _ = requests.iterdir()
    replies.mkdir()
    reply = llm.format_reply(json.loads(answered.read_text())["messages"][1]["content"])
    (reply_file := replies / f"{answered.stem}.txt").write_text(
        f"```json\r\n{reply}\r\n```", "utf-8-sig"
    )
    tables = evaluate("--llm-replies", replies)
    assert llm.requests == []
    assert tables["Both rankings"]["Methods, local"]["Top-1"]["value"] == 0
    assert tables["The language model's gain"]["Methods"]["Top-1"] == {
        "value": 0.5,
        "low": 0,
        "high": 1,
    }
    assert tables["The local ranking stood, as"] == {"its request has no reply file": {"n": 1}}
    reply_file.write_text(reply, "utf-16")
    assert "Save it as UTF-8" in evaluate("--llm-replies", replies, status=1)

    tables = evaluate()
    assert tables["Both rankings"]["Methods, language model"]["Top-1"]["value"] == 1
    assert tables["The language model's usage"]["All"]["Prompt tokens"] == 1800
    assert json.loads(answered.read_text())["messages"] in [r["messages"] for r in llm.requests]
