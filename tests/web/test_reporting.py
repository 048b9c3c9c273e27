"""The Track record, Backtest, Models and Status pages, and the template filters."""

import random
from datetime import UTC, date, datetime, timedelta

import pytest
from scipy.stats import binomtest

from bot.core import clock
from bot.core.markup import format_code_span
from bot.queue.durable import JobState
from bot.store.tables import SkipRecord, Suggestion, TrainingRun
from bot.web.app_factory import format_time, split_code_spans
from bot.web.track_record import build_time_plot
from localizer import HitCounts
from tests.behaviour.conftest import OTHER_TITLE, TITLE, VAGUE_TITLE, restrict_to_forge


@restrict_to_forge("gitlab")
def test_track_record_and_backtest_count_closed_issues(web, harness):
    harness.commit_config("files: 1")
    harness.advance_clock(minutes=1)
    client = web.create_client("maintainer")
    assert "No suggestion has been scored" in client.get_text(f"{web.root}/record")
    assert "No closed issues to replay" in client.get_text(f"{web.root}/backtest")
    hit, miss, unfixed, unanswered = (
        harness.open_issue(t) for t in (TITLE, OTHER_TITLE, TITLE, VAGUE_TITLE)
    )
    harness.post_comment(hit, "/localize")
    fix_date = harness.forge.time.isoformat()
    for issue in (hit, miss, unanswered):
        commit = harness.shop.commit({"shop/text.py": f"x = {issue.number}"}, date=fix_date)
        harness.forge.close_issue(issue, commit)
    harness.forge.close_issue(unfixed, reason="not_planned")
    harness.run_nightly_jobs()

    record = client.get_text(f"{web.root}/record")
    assert "Hit rate33%right on 1 of 3 answers" in record
    assert "Share answered75%3 of 4 closed issues" in record
    assert "Wrong answers21 on issues closed with no change" in record
    assert "0.80: right on 1 of 3" in record
    summary = (
        "last 4 closed issues, fixed or not, Localizer would have commented on 3 and been right"
    )
    assert f"{summary} on 1." in client.get_text(f"{web.root}/backtest")

    miss.confidential = True  # No webhook is sent.
    assert OTHER_TITLE not in web.create_client("non-member").get_text(f"{web.root}/backtest")


@restrict_to_forge("github")
def test_threshold_plot_matches_the_gate_at_bin_edges(web, harness):
    issues = [harness.open_issue() for _ in range(3)]
    for row, confidence in zip(harness.list_rows(Suggestion), (0.55, 0.5501, 0.0), strict=True):
        harness.database.update_row(row, confidence=confidence, is_hit=True, is_first=True)
    text = web.create_client("maintainer").get_text(f"{web.root}/record")
    for threshold, answered in (("0.00", 2), ("0.50", 2), ("0.55", 1), ("0.60", 0)):
        assert f"{threshold}: answered {answered} of {len(issues)}" in text


def test_time_plot_keeps_every_issue_and_has_wilson_intervals():
    rng = random.Random(0)
    for span_days in (1, 20, 100, 800, 2500, 9000):
        days = sorted({date(2001, 1, 1) + timedelta(rng.randrange(span_days)) for _ in range(50)})
        plot = build_time_plot([(day, HitCounts(9, 7, 5)) for day in days])
        assert sum(point.counts.scored for point in plot.points) == 9 * len(days)
        assert len(plot.points) <= 35
        assert all(0 <= point.x <= 1 for point in plot.points)
        _, answered, correct = plot.points[0].counts
        expected = binomtest(correct, answered).proportion_ci(method="wilson")
        assert plot.points[0].counts.interval == pytest.approx(expected, abs=1e-4)


def test_code_spans_round_trip():
    rng = random.Random(0)
    for _ in range(500):
        code = "".join(rng.choices("a` <", k=rng.randint(1, 8))).strip() or "a"
        assert [*split_code_spans(f"x {format_code_span(code)} y")] == [
            ("x ", False),
            (code, True),
            (" y", False),
        ]


@restrict_to_forge("github")
def test_models_are_rolled_back_and_retrained(web, harness):
    database, row = harness.database, harness.repository_row
    fields = {"repository": row.key, "trained_on": 90, "tested_on": 50, "bundle": b"x"}
    old, new = (
        database.save_row(TrainingRun(**fields, promoted=True, reason="Better.", scores=scores))
        for scores in (None, {"MAP": [0.512, 0.634]})
    )
    database.update_row(row, model_id=new.id)
    client, url = web.create_client("maintainer"), f"{web.root}/models"
    assert "Previous0.512 New0.634" in client.get_text(url)

    def get_model_state():
        row = harness.repository_row
        return row.model_id, row.is_pinned

    for _ in range(2):
        client.post(f"{url}/pin", model=old.id)
        assert get_model_state() == (old.id, True)
    assert client.post(f"{url}/pin", model=new.id + 1).status_code == 400
    client.post(f"{url}/unpin")
    assert get_model_state() == (old.id, False)
    assert "In use Pin " in client.get_text(url)
    client.post(f"{url}/pin", model="shipped")
    assert get_model_state() == (None, True)
    harness.bot.run_jobs()
    client.post(f"{url}/retrain")
    harness.bot.run_jobs()
    assert get_model_state() == (None, False)
    assert "Skipped There are 0 usable fixes" in client.get_text(url)


@restrict_to_forge("github")
def test_status_page_shows_progress_config_errors_and_skips(web, harness):
    client, url = web.create_client("maintainer"), f"{web.root}/status"
    assert "Index No run on record" in client.get_text(url)
    harness.bot.run_jobs()
    assert "Index Finished just now Embeddings Finished just now" in client.get_text(url)

    vague = harness.open_issue(VAGUE_TITLE)
    harness.post_comment(vague, "/localize", "non-member")
    harness.forge.close_issue(vague, reason="not_planned")
    harness.run_maintenance()
    harness.run_maintenance()
    harness.commit_config("mdoe: auto")
    other = harness.open_issue()
    text = client.get_text(url, issue=f"#{vague.number}")
    assert "Did you mean mode?" in text
    assert "No comment, as its confidence is 0.00" in text
    assert "A command got no answer, as only the issue's author and members may ask" in text
    assert f"#{other.number} " not in text
    assert len(harness.list_rows(SkipRecord)) == 3
    assert "No reason is on record" in client.get_text(url, issue="9" * 30)


@restrict_to_forge("github")
def test_status_page_reads_each_job_state_once(web, harness):
    row = harness.repository_row
    harness.database.update_row(row, collecting={"read": 1200})
    web.job_states["learn"] = JobState(is_running=True)
    text = web.create_client("maintainer").get_text(f"{web.root}/status")
    assert "Backfill Reading closed issues: 1,200 so far" in text
    assert sorted(web.job_state_reads) == ["embed_commit", "fetch_head", "learn"]


@pytest.mark.parametrize(
    ("age", "expected"),
    [
        (timedelta(seconds=59), "just now"),
        (timedelta(minutes=5), "5 minutes ago"),
        (timedelta(days=3), "3 days ago"),
        (timedelta(days=30), "1 Mar 2026"),
        (timedelta(hours=-2), "2 hours from now"),
    ],
)
def test_format_time(monkeypatch, age, expected):
    monkeypatch.setattr(clock, "now", lambda: datetime(2026, 3, 31, tzinfo=UTC))
    assert format_time(clock.now() - age) == expected
