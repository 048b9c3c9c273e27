"""`learn` with a tracker's issues, as the bot calls it each night."""

import multiprocessing
import shutil
from dataclasses import replace
from datetime import timedelta

import pytest

from localizer import Bundle, Localizer
from localizer.replay import runner
from localizer.replay.datasets import parse_stored_issues
from localizer.replay.past_issues import resolve_tracker_issues
from localizer.replay.runner import ReplayOptions, ReplaySource
from localizer.training.example_cache import LearningCache
from localizer.training.examples import deserialize_example
from tests.support.tracker import START, create_closed_issue, to_past_issue

FEATURE_REQUEST = "Our sponsors would pay to see this on the roadmap."


@pytest.fixture(scope="module")
def issues(rows):
    fixed = [to_past_issue(row) for row in rows[:85]]
    shown = [f"views/{row['id']}.py" for row in rows[:5]]
    judged = replace(fixed[0], fix_commit=None, files=())
    return [
        *fixed,
        *(create_closed_issue(day, FEATURE_REQUEST) for day in range(0, 48, 3)),
        replace(judged, id="confirmed", files=fixed[0].files),
        replace(judged, id="approved", approved=shown[:1]),
        replace(judged, id="rejected", rejected=shown),
    ]


@pytest.fixture(scope="module")
def first_home(tmp_path_factory):
    return tmp_path_factory.mktemp("nightly")


@pytest.fixture(scope="module")
def first_lesson(project, issues, first_home, encoder):
    return Localizer(project, home=first_home, encoder=encoder).learn(issues, most=85)


@pytest.fixture
def learn_again(project, first_home, first_lesson, localizer, home):
    """Learn in a copy of the first home. Return the lesson and the names of the progress tasks."""
    shutil.copytree(first_home, home)

    def learn(issues, bundle=first_lesson.bundle):
        tasks = set()
        engine = localizer(project, bundle=bundle, progress=lambda task, *_: tasks.add(task))
        return engine.learn(issues, most=85), tasks

    return learn


def read_cached_titles(home):
    files = home.glob("indexes/*/examples/*-*")
    return {file: deserialize_example(None, file.read_bytes()).candidates.title for file in files}


def test_fixes_train_the_ranking_and_closed_issues_the_gate(project, rows, first_lesson, localizer):
    lesson, row = first_lesson, rows[-1]
    assert (lesson.promoted, lesson.trained_on, lesson.tested_on) == (True, 36, 50)
    engine = localizer(project, bundle=lesson.bundle.with_examples(""))
    bug, request = (
        engine.locate(row["title"], body, ref=row["base_commit"])
        for body in (row["body"], FEATURE_REQUEST)
    )
    assert bug.files[0].path == request.files[0].path == row["files"][0]
    assert (bug.answered, request.answered) == (True, False)


def test_unchanged_issues_are_neither_replayed_nor_trained_on(
    issues, first_lesson, learn_again, replayed_ids
):
    lesson, tasks = learn_again(issues[::-1], first_lesson.bundle.with_examples(""))
    assert not lesson.promoted and lesson.bundle == first_lesson.bundle
    assert "Training" not in tasks and not replayed_ids


def test_a_promotion_that_was_not_stored_is_repeated(issues, learn_again, replayed_ids):
    lesson, _ = learn_again(issues, Bundle.from_model(None))
    assert lesson.promoted and not replayed_ids


def test_only_new_and_corrupt_examples_are_replayed(rows, issues, learn_again, replayed_ids, home):
    titles = read_cached_titles(home)
    [corrupt_file] = [file for file, title in titles.items() if title == issues[40].title]
    corrupt_file.write_bytes(b"")
    (corrupt_file.parent / "notes.json").write_text("[")
    added = replace(to_past_issue(rows[90]), known_at=START + timedelta(days=3))
    lesson, _ = learn_again([*issues[:2], *issues[3:], added])
    assert replayed_ids == [issues[40].id, added.id]
    assert "not a significant gain" in lesson.reason
    stored_texts = [*read_cached_titles(home).values(), *lesson.bundle.examples.split('"')]
    assert issues[2].title not in stored_texts


@pytest.mark.parametrize("count", [0, 2])
def test_absent_issues_are_deleted_even_if_too_few_remain(issues, learn_again, home, count):
    lesson, _ = learn_again(remaining := issues[:count])
    assert not lesson.promoted and f"{count} usable fixes" in lesson.reason
    stored = parse_stored_issues(lesson.bundle.examples)
    assert [issue.id for issue in stored] == [issue.id for issue in remaining]
    assert sorted(read_cached_titles(home).values()) == sorted(issue.title for issue in remaining)


def test_an_example_expires_when_a_backfill_adds_many_earlier_fixes(
    project, rows, create_indexer, home, encoder
):
    indexer = create_indexer(project)
    known = resolve_tracker_issues(list(map(to_past_issue, rows)), indexer.objects)
    cache = LearningCache(indexer.directory / "examples")

    def get_file(fix_count):
        source = ReplaySource(indexer, home, encoder, known[:fix_count])
        return cache.retain_examples(known[-1:], source, ReplayOptions())[0]

    (first := get_file(40)).touch()
    assert get_file(0) == get_file(60) == first and first.exists()
    assert get_file(100) != first and not first.exists()


def test_an_aborted_run_leaves_no_worker(project, rows, localizer, monkeypatch):
    monkeypatch.setattr(runner, "MIN_PARALLEL_ISSUES", 1)
    workers = set()

    def abort(task, done, total):
        if task.startswith("Replaying") and done:
            workers.update(set(multiprocessing.active_children()) - before)
            raise InterruptedError

    engine = localizer(project, progress=abort)
    engine.index(embeddings=False)
    before = set(multiprocessing.active_children())
    with pytest.raises(InterruptedError) as raised:  # `raised` keeps the frames alive.
        engine.learn([to_past_issue(row) for row in rows])
    assert raised.traceback and workers and not any(worker.is_alive() for worker in workers)


def test_rows_get_their_kind_and_full_commit_ids(project, rows, create_indexer):
    fixed = to_past_issue(rows[5])
    judged = replace(fixed, fix_commit=None, approved=["a", "b"], rejected=["b"])
    given = [
        replace(fixed, base_commit=f"{fixed.fix_commit[:12]}~2", rejected=fixed.files),
        judged,
        replace(judged, id="judged"),
        create_closed_issue(7, "Hello"),
    ]
    fix, feedback, closed = resolve_tracker_issues(given, create_indexer(project).objects)
    assert (fix.kind, fix.base_commit, fix.rejected) == ("issue", rows[4]["base_commit"], ())
    assert (feedback.kind, feedback.approved) == ("judged", ("a",))
    assert (closed.kind, closed.base_commit) == ("closed", None)


def test_rows_with_missing_commits_or_files_are_skipped(project, rows, create_indexer, tmp_path):
    fixed, output_file = to_past_issue(rows[5]), tmp_path / "output"
    bases = ["f" * 40, f"{fixed.fix_commit}~999", f"--output={output_file}", "HEAD\nHEAD", "é"]
    invalid = [replace(fixed, base_commit=base) for base in bases]
    invalid += [replace(fixed, fix_commit="f" * 40), replace(fixed, files=())]
    assert resolve_tracker_issues(invalid, create_indexer(project).objects) == []
    assert not output_file.exists()


def test_a_closed_issue_older_than_the_history_is_not_replayed(project, localizer):
    [case] = localizer(project).backtest([create_closed_issue(-99, "Hello")])
    assert not case.result and "older than the history" in case.left_out
