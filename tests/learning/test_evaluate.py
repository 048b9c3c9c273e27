import json

import pytest

from localizer import Encoder
from localizer.cli.main import main
from tests.support.tracker import write_rows


@pytest.fixture
def evaluate(project, tmp_path, capfd):
    def run(data_rows, *options, repos=project.path.parents[1]):
        data = write_rows(tmp_path / "data.jsonl", data_rows)
        capfd.readouterr()
        status = main(["evaluate", str(data), "--repos", str(repos), *options])
        output, errors = capfd.readouterr()
        return json.loads(output) if "--json" in options and not status else output, errors

    return run


def test_every_stage_and_baseline_is_scored(rows, evaluate):
    view = rows[0]["files"][0].replace("prices", "views").replace("yaml", "py")
    hit = rows[0] | {"files": [view], "lines": {view: [[2, 2]]}}
    missed = hit | {"id": "other", "title": rows[1]["title"]}
    question = hit | {"id": "asked", "kind": "question", "title": "Thanks!", "body": ""}
    tables, _ = evaluate([hit, missed, question], "--json")
    assert list(tables["Files"]) == [
        *("BM25", "BM25, source files only", "BugLocator"),
        *("Weighted sum", "Shortlist", "File ranker", "Reranker"),
    ]
    for row in (tables["Files"]["Reranker"], tables["Methods"]["Method ranker"]):
        assert (row["n"], row["Top-1"]) == (2, {"value": 0.5, "low": 0, "high": 1})
    assert list(tables["The model's gain over the weighted sum"]) == ["Files", "Methods"]
    assert tables["Questions"]["All"] == {"n": 1, "Answered": 0}
    assert "| .500 (.000, 1.000) |" in evaluate([hit, missed])[0]


def test_rows_without_gold_or_without_their_commit(rows, evaluate):
    valid, added_file, unknown_commit = rows[:3]
    data_rows = [
        valid,
        added_file | {"files": ["new.py"]},
        unknown_commit | {"base_commit": "f" * 40},
    ]
    tables, errors = evaluate(data_rows, "--json")
    assert tables["Files"]["Reranker"]["n"] == 2
    assert "1 issue(s) have no file to find" in errors and "1 issue(s) could not be" in errors
    assert evaluate(data_rows, "--json", "--count-unfindable")[0]["Files"]["Reranker"]["n"] == 3


def test_only_new_rows_are_replayed(rows, evaluate, replayed_ids):
    evaluate(rows[:3])
    replayed_ids.clear()
    evaluate(rows[:5])
    assert replayed_ids == [row["id"] for row in rows[3:5]]
    evaluate([rows[0] | {"title": "Edited"}, rows[1]])
    assert len(replayed_ids) == 4  # The edited issue is in the next one's past.


def test_a_split_trains_on_older_fixes_and_supports_ablations(rows, evaluate):
    options = ("--split", "0.25", "--ablate", "--no-entropy", "--reward", "rlocator", "--json")
    tables, errors = evaluate(rows[:44], *options, "--with-signal", "api_docs")
    files = tables["Files"]
    assert files["Reranker"]["n"] == 11 and "training data" not in errors
    assert files["Reranker"]["MAP"]["value"] > files["Weighted sum"]["MAP"]["value"] + 0.3
    assert tables["The change without a signal"]["API documentation"]["MAP"]["value"] == 0


def test_issues_still_open_at_the_split_are_not_trained_on(rows, evaluate):
    data_rows = [row | {"fixed_at": "2030-01-01"} for row in rows[:40]] + rows[40:50]
    assert "has 5 usable issues" in evaluate(data_rows, "--split", "0.1")[1]


def test_a_missing_clone_is_reported_before_any_replay(rows, evaluate, tmp_path):
    assert "such as acme/shop" in evaluate(rows, repos=tmp_path)[1]


def test_options_that_train_need_a_split(rows, evaluate, capfd):
    with pytest.raises(SystemExit):
        evaluate(rows, "--ablate")
    assert "needs --split" in capfd.readouterr().err


def test_a_failed_replay_is_a_miss_for_methods_too(rows, evaluate):
    view = f"views/{rows[0]['id']}.py"
    valid_row = rows[0] | {"files": [view], "lines": {view: [[2, 2]]}}
    data_rows = [valid_row, valid_row | {"id": "failed", "base_commit": "f" * 40}]
    tables, _ = evaluate(data_rows, "--json")
    assert {row["n"] for row in tables["Methods"].values()} == {2}
    assert tables["Methods"]["Method ranker"]["Top-1"]["value"] == 0.5
    assert "Methods" not in evaluate(data_rows, "--json", "--no-methods")[0]


def test_no_embeddings_never_calls_the_encoder(rows, evaluate, monkeypatch):
    monkeypatch.delattr(Encoder, "embed")
    tables, _ = evaluate(rows[:2], "--json", "--no-embeddings")
    assert tables["Files"]["Reranker"]["n"] == 2
