"""`localizer locate` and `localizer index`."""

import json
import os
import socket
import subprocess
import sys
from unittest.mock import Mock

import pytest

from localizer.cli.main import main
from localizer.core.stderr_progress import StderrProgress
from tests.support.repos import SHOP, Repo
from tests.support.tracker import write_rows

REPORT = "Receipts never arrive\nThe SMTP connection does not deliver them.\n"


@pytest.fixture
def run_cli(shop, monkeypatch, capfd):
    monkeypatch.chdir(shop)

    def run_main(*arguments):
        capfd.readouterr()
        return main(list(map(str, arguments))), *capfd.readouterr()

    return run_main


def run_subprocess(*arguments, stdin="", **environment):
    return subprocess.run(
        [sys.executable, "-m", "localizer", *arguments],
        input=stdin,
        env={**os.environ, **environment},
        capture_output=True,
        text=True,
    )


def test_table_lists_methods_with_line_numbers(run_cli):
    status, output, _ = run_cli("locate", REPORT)
    assert status == 0
    assert "shop/mail.py:1  send_receipt\n" in output


def test_table_shows_the_commit_reason_and_locations_at_head(run_cli, shop):
    shop.git("tag", "v1.2.0")
    shop.commit({"shop/mail.py": None, "shop/text.py": "\n" + SHOP["shop/text.py"]})
    output = run_cli("locate", f"{REPORT}Version: 1.2.0")[1]
    assert "(the report names version `1.2.0`, tagged `v1.2.0`)" in output
    assert "gone at HEAD" in output
    assert "at HEAD: shop/text.py:5  slugify" in output
    assert "HEAD:" not in run_cli("locate", f"{REPORT}Version: 1.2.0", "--ref", "HEAD")[1]


def test_leading_html_comment_is_ignored(run_cli):
    commented = f"<!--\nDoes slugify join words with hyphens?\n-->\n{REPORT}"
    assert "shop/text.py" not in run_cli("locate", commented, "--top", 1)[1]


def test_table_escapes_markup_and_control_characters(run_cli, shop):
    shop.commit({"[bold]\x1b[2J\n:smile:.py": "def receipt(): pass\n"})
    assert "[bold]\\x1b[2J\\n:smile:.py:1" in run_cli("locate", REPORT)[1]


def test_json_output_schema(run_cli, shop):
    result = json.loads(run_cli("locate", REPORT, "--json", "--top", 2)[1])
    assert list(result) == [
        *("commit", "confidence", "answered", "files", "methods", "embeddings"),
        *("commit_source", "commit_reason", "head", "reranker", "reranker_reason", "llm"),
        *("llm_failure", "is_regression", "suspect_commits", "already_fixed", "is_defect"),
    ]
    assert (result["commit_source"], result["head"]) == ("head", None)
    assert result["commit"] == shop.git("rev-parse", "HEAD")
    assert result["answered"] and 0.5 < result["confidence"] < 1
    keys = ["path", "score", "reasons", "probability", "is_selected"]
    assert [list(file) for file in result["files"]] == [keys] * 2
    keys = ["path", "name", "start_line", "end_line", "score", "reasons", "line", "matching_lines"]
    assert [list(method) for method in result["methods"]] == [[*keys, "is_selected"]] * 2
    assert result["files"][0]["score"] > result["files"][1]["score"]


def test_argument_file_and_stdin_give_the_same_result(run_cli, tmp_path):
    file = tmp_path / "report.txt"
    file.write_text(f"\n{REPORT}", "utf-8-sig", newline="\r\n")
    expected = run_cli("locate", REPORT, "--json")[1]
    assert run_cli("locate", "--file", file, "--json")[1] == expected
    assert run_subprocess("locate", "--json", stdin=REPORT).stdout == expected


def test_invalid_row_does_not_stop_a_batch(run_cli, shop, tmp_path):
    old_commit = shop.git("rev-parse", "HEAD")
    head_commit = shop.commit({"new.py": ""})
    rows = [
        b'\xef\xbb\xbf{"id": 1, "title": "slugify", "body": null}',
        b"",
        b"{oops",
        b"[]",
        b'{"id": "b", "title": 5}',
        b'{"id": "c", "title": "x", "ref": "nope"}',
        b'{"id": "d", "title": ""}',
        b'{"id": "e", "title": "caf\xe9"}',
        f'{{"id": "f", "title": "cart \\ud83d", "body": "\u2028", "ref": "{old_commit}"}}'.encode(),
    ]
    (tmp_path / "rows.jsonl").write_bytes(b"\r\n".join(rows))
    status, output, stderr = run_cli("locate", "--batch", tmp_path / "rows.jsonl")
    results = [json.loads(line) for line in output.splitlines()]
    assert [(row["id"], row.get("commit") or row["error"][:24]) for row in results] == [
        (1, head_commit),
        (None, "Line 3: Not valid JSON ("),
        (None, "Line 4: Not a JSON objec"),
        ("b", 'Line 5: "title" is not a'),
        ("c", "Line 6: Unknown revision"),
        ("d", "Line 7: The report is em"),
        (None, "Line 8: The file is not "),
        ("f", old_commit),
    ]
    assert (status, "6 of 8 rows failed" in stderr) == (0, True)


def test_index_embeds_unless_disabled(run_cli, shop):
    def get_embedding_state():
        return json.loads(run_cli("locate", REPORT, "--json")[1])["embeddings"]

    assert run_cli("index", "--no-embeddings")[:2] == (
        0,
        f"Indexed {shop.git('rev-parse', 'HEAD')}\n",
    )
    assert get_embedding_state() == "on-demand"
    run_cli("index")
    assert get_embedding_state() == "complete"


@pytest.mark.parametrize(
    ("arguments", "expected_error"),
    [
        (["x", "--repo", "../nowhere"], "as a git repository"),
        (["x", "--repo", ".."], "as a git repository"),
        (["x", "--repo", "../empty"], "has no commits"),
        (["x", "--repo", "file:///no/such/repository"], "Cannot fetch"),
        (["x", "--ref", "v9"], "Unknown revision 'v9'"),
        ([" \n"], "The report is empty"),
        (["--file", "nowhere.txt"], "Cannot read nowhere.txt"),
        (["--file", "../utf16.txt"], "not UTF-8"),
        (["--batch", os.devnull], "has no rows"),
    ],
)
def test_invalid_input_prints_a_one_line_error(run_cli, tmp_path, arguments, expected_error):
    Repo(tmp_path / "empty")
    (tmp_path / "utf16.txt").write_text(REPORT, "utf-16")
    status, output, stderr = run_cli("locate", *arguments)
    [line] = stderr.splitlines()
    assert (status, output) == (1, "")
    assert expected_error in line


def test_successful_command_writes_nothing_to_stderr(shop):
    process = run_subprocess("locate", REPORT, "--repo", shop)
    assert (process.returncode, process.stderr) == (0, "")


def test_failed_model_download_prints_a_one_line_error(shop, tmp_path):
    with socket.socket() as closed_port:
        closed_port.bind(("127.0.0.1", 0))
        endpoint = f"http://127.0.0.1:{closed_port.getsockname()[1]}"
        offline = {"HF_ENDPOINT": endpoint, "HF_HUB_CACHE": str(tmp_path), "LOCALIZER_ENCODER": ""}
        process = run_subprocess("locate", "x", "--repo", shop, **offline)
    [line] = process.stderr.splitlines()
    assert process.returncode == 1
    assert "Cannot download or load the encoder" in line


def test_progress_is_logged_after_a_delay_and_then_periodically(monkeypatch, capfd):
    monkeypatch.setattr(
        "localizer.core.stderr_progress.time", Mock(monotonic=iter([0, 2, 3, 13]).__next__)
    )
    with StderrProgress() as progress:
        for done in range(5):
            progress("Indexing files", done * 500, 2000)
    assert capfd.readouterr() == (
        "",
        "Indexing files: 500 of 2,000\nIndexing files: 1,500 of 2,000\n",
    )


def test_missing_git_prints_a_one_line_error(shop, tmp_path):
    process = run_subprocess("locate", "x", "--repo", shop, PATH=str(tmp_path))
    assert process.stderr == "localizer: git was not found. Install git 2.31 or later.\n"


def test_batch_keys_are_normalized_and_validated(run_cli, tmp_path):
    title, body = "Wrong result", "The SMTP connection does not deliver receipts."
    accepted_rows = [
        {"id": 1, "title": title, "body": body},
        {"ID": 1, "Title": title, "Body": body},
        {"id": 1, "title": title, "description": body, "author": "A B", "labels": ["bug"]},
        {"id": 1, "title": title, "body": None, "description": body},
    ]
    rejected_rows = {
        "'details'": {"title": title, "details": body},
        "'titel'": {"titel": "slugify", "body": body},
        "'summary'": {"summary": "slugify", "body": body},
        '"title" is given twice': {"title": title, "TITLE": "Another"},
    }
    file = write_rows(tmp_path / "rows.jsonl", [*accepted_rows, *rejected_rows.values()])
    results = [json.loads(line) for line in run_cli("locate", "--batch", file)[1].splitlines()]
    assert results[0]["files"][0]["path"] == "shop/mail.py"
    assert results[:4] == [results[0]] * 4
    for expected_error, result in zip(rejected_rows, results[4:], strict=True):
        assert expected_error in result["error"]


def test_line_numbers_refer_to_the_work_tree(run_cli, shop):
    overloads = "class Mail {\n void receipt(int id) {}\n void receipt(Smtp connection) {}\n}\n"
    shop.commit({"Mail.java": overloads})
    (shop.path / "shop/text.py").write_text(SHOP["shop/text.py"], newline="\r\n")
    assert "work_tree" not in json.loads(run_cli("locate", REPORT, "--json")[1])

    (shop.path / "shop/mail.py").write_text("import smtp\n\n\n" + SHOP["shop/mail.py"])
    (shop.path / "Mail.java").write_text(f"\n{overloads}")
    (shop.path / "shop/cart.py").unlink()
    output = run_cli("locate", REPORT)[1]
    assert "shop/mail.py:4\n" in output and "shop/mail.py:4  send_receipt\n" in output
    assert "moved by uncommitted edits; at HEAD: shop/mail.py:1  send_receipt" in output
    assert output.count("not in the work tree") == 3
    result = json.loads(run_cli("locate", REPORT, "--json")[1])
    line_mapping = {
        (committed["path"], committed["start_line"]): on_disk and on_disk["start_line"]
        for committed, on_disk in zip(
            result["methods"], result["work_tree"]["methods"], strict=True
        )
    }
    assert [line_mapping["Mail.java", line] for line in (2, 3)] == [3, 4]
    assert (line_mapping["shop/cart.py", 2], line_mapping["shop/text.py", 4]) == (None, 4)


def test_help_imports_no_heavy_library():
    stderr = run_subprocess("--help", PYTHONPROFILEIMPORTTIME="1").stderr
    imported = {line.rpartition("|")[2].strip() for line in stderr.splitlines()}
    assert "argparse" in imported
    assert imported.isdisjoint({"git", "humanize", "numpy", "rich", "scipy", "torch", "xgboost"})
