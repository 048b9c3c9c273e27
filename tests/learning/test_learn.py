import json
import subprocess
import sys
from dataclasses import replace

import numpy as np
import pytest

from localizer import Bundle, DataError, Encoder, Localizer
from localizer.ranking.bundle import load_shipped_model
from localizer.replay.datasets import parse_stored_issues
from localizer.training.outcomes import METHOD_RANKER, RERANKER, Outcome
from localizer.training.promotion import compare_models
from tests.support.repos import get_file_paths
from tests.support.tiny_encoder import save_tiny_encoder
from tests.support.tracker import NAMES, write_rows

REPORT = f"`show_{NAMES[-1]}` returns the wrong price"
TABLE = f"prices/{NAMES[-1]}.yaml"


@pytest.fixture(scope="module")
def learned(project, rows, tmp_path_factory, encoder):
    """Return the home, the data file and the lesson of learning from all but the last fix."""
    home = tmp_path_factory.mktemp("learned")
    fixes = write_rows(home / "fixes.jsonl", rows[:-1])
    return home, fixes, Localizer(project, home=home, encoder=encoder).learn(fixes)


def get_top_file(engine, rows):
    return get_file_paths(engine.locate(REPORT, ref=rows[-1]["base_commit"]))[0]


def test_a_better_model_is_promoted_and_used(project, rows, learned, localizer, encoder):
    home, _, lesson = learned
    assert (lesson.promoted, lesson.trained_on, lesson.tested_on) == (True, 69, 50)
    older = {row["fix_commit"][:10] for row in rows[:69]}
    trained_on = lesson.bundle.load_model(encoder.identity).trained_on
    assert trained_on - load_shipped_model(encoder.identity).trained_on == older
    assert get_top_file(localizer(project), rows) != TABLE
    assert get_top_file(localizer(project, home=home), rows) == TABLE
    deserialized = Bundle.from_bytes(lesson.bundle.to_bytes())
    assert get_top_file(localizer(project, bundle=deserialized), rows) == TABLE


def test_the_same_fixes_are_not_trained_on_again(project, rows, learned, localizer):
    home, fixes, first = learned
    lesson = localizer(project, home=home).learn(fixes)
    assert not lesson.promoted and "Nothing is new" in lesson.reason
    assert "MAP" not in lesson.reason  # That gain belongs to the model already in use.
    assert lesson.bundle == first.bundle


def test_another_encoder_retrains_from_the_stored_examples(
    project, rows, learned, tmp_path, caplog
):
    other = Encoder(save_tiny_encoder(tmp_path / "other", seed=1))
    engine = Localizer(project, encoder=other, bundle=learned[2].bundle)
    assert get_top_file(engine, rows) != TABLE and "another encoder" in caplog.text
    assert engine.learn().bundle.load_model(other.identity).encoder == other.identity
    assert get_top_file(engine, rows) == TABLE


def test_fix_commits_train_the_ranking_but_not_the_gate(project, rows, localizer, encoder):
    command = [sys.executable, "-m", "localizer", "learn", "--repo", project, "--json"]
    process = subprocess.run(command, capture_output=True, text=True, check=True)
    assert json.loads(process.stdout)["promoted"] and "Traceback" not in process.stderr
    engine = localizer(project)
    assert get_top_file(engine, rows) == TABLE
    gate, shipped = engine._model.gate, load_shipped_model(encoder.identity).gate
    assert (gate.stage, gate.intercept) == (1, shipped.intercept)


def test_too_few_fixes_are_still_evidence_for_similar_reports(project, rows, localizer, tmp_path):
    for row in (rows[0] | {"body": "A kettle"}, rows[1]):
        lesson = localizer(project).learn(write_rows(tmp_path / "fixes.jsonl", [row]))
    assert not lesson.promoted and "2 usable fixes" in lesson.reason
    assert len(parse_stored_issues(lesson.bundle.examples)) == 2
    reasons = {f.path: f.reasons for f in localizer(project).locate("kettle", top=1000).files}
    cited = [reason.partition(",")[0] for reason in reasons[rows[0]["files"][0]]]
    assert f"changed by the similar fix {rows[0]['fix_commit'][:7]}" in cited


def test_fixes_of_another_repository_are_rejected(rows, shop, localizer, tmp_path):
    with pytest.raises(DataError, match="Check --repo"):
        localizer(shop).learn(write_rows(tmp_path / "fixes.jsonl", rows))


def test_promotion_needs_enough_fixes_a_significant_gain_and_no_regression(create_issue):
    def create_outcomes(ranks, confidence=0.9, method_rank=1, kind="issue"):
        fix, methods = create_issue(base_commit="a" * 7), {METHOD_RANKER: np.array([method_rank])}
        fix = replace(fix, kind=kind)
        files = ({RERANKER: np.array([rank])} for rank in ranks)
        return [Outcome(fix, file_ranks, methods, confidence, True, True) for file_ranks in files]

    current = create_outcomes([2] * 50)
    assert compare_models(current, create_outcomes([1] * 50)).promoted
    assert not compare_models(current[:49], create_outcomes([1] * 49)).promoted
    assert (
        "not a significant gain"
        in compare_models(current, create_outcomes([1] * 20 + [4] * 30)).reason
    )
    assert (
        "calibration" in compare_models(current, create_outcomes([1] * 50, confidence=0.5)).reason
    )
    assert "methods" in compare_models(current, create_outcomes([1] * 50, method_rank=2)).reason
    commits = (
        create_outcomes([2] * 50, kind="commit"),
        create_outcomes([1] * 50, confidence=0.5, kind="commit"),
    )
    assert compare_models(*commits).promoted
