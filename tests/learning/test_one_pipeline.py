"""Training, evaluation and the backtest rank as `locate` does, and see only the report's past."""

import json
import shutil
from dataclasses import replace
from datetime import UTC, datetime

import pytest

from localizer import PastIssue
from localizer.cli.main import main
from localizer.core.issues import FixedReport
from localizer.pipeline.pipeline import Pipeline
from localizer.ranking.bundle import load_shipped_model
from localizer.replay.past_issues import resolve_tracker_issues
from localizer.replay.runner import ReplayOptions, ReplaySource, create_replay_request
from localizer.training import example_cache
from localizer.training.example_cache import get_example_files, load_examples
from localizer.training.examples import serialize_example
from localizer.training.outcomes import RERANKER, compute_outcome
from tests.support.repos import SHOP, get_file_paths, remove_details
from tests.support.tracker import write_rows

TITLE = "`slugify` leaves a trailing hyphen"
TEXT, MAIL = "shop/text.py", "shop/mail.py"
AT_REPORT = ReplayOptions(at_report=True)
# More functions than are embedded on demand, so that a FAISS search changes the candidates.
HELPERS = {f"lib/m{n}.py": f"def helper{n}(): return {n}\n" for n in range(150)}


def get_date(day):
    return datetime(2024, 1, day, tzinfo=UTC)


def commit_edit(repo, day, path=TEXT, message="Change"):
    return repo.commit({path: f"{SHOP[path]}day = {day}\n"}, message, get_date(day).isoformat())


def create_tag(repo, name, commit, day):
    env = {"GIT_COMMITTER_DATE": get_date(day).isoformat()}
    repo.git("tag", "--message", name, name, commit, env=env)


def create_tracker_issue(fix, body, day=5, fix_day=9):
    return PastIssue("1", TITLE, body, get_date(day), get_date(fix_day), [TEXT], None, fix)


@pytest.fixture
def create_source(create_indexer, home, encoder):
    def create(repo, issues):
        indexer = create_indexer(repo)
        return ReplaySource(indexer, home, encoder, resolve_tracker_issues(issues, indexer.objects))

    return create


@pytest.fixture
def choose_commit(create_indexer, encoder):
    def choose(repo, issue, options=AT_REPORT):
        pipeline = Pipeline(create_indexer(repo), encoder)
        return create_replay_request(issue, pipeline, options).choice.commit

    return choose


@pytest.mark.parametrize("is_embedded", [False, True])
@pytest.mark.parametrize("body", ["", "Version 1.0.0"])
def test_every_replay_ranks_as_locate_did(
    shop, localizer, create_source, encoder, tmp_path, capfd, is_embedded, body
):
    create_tag(shop, "v1.0.0", release := shop.commit(HELPERS), 1)
    head = commit_edit(shop, 3, MAIL)
    live = localizer(shutil.copytree(shop.path, tmp_path / "past" / shop.path.name))
    live.index(embeddings=is_embedded)
    expected = live.locate(TITLE, body, history_until=get_date(5))
    assert expected.commit == (release if body else head)
    assert (expected.embeddings == "complete") == (is_embedded and not body)

    issue = create_tracker_issue(commit_edit(shop, 9), body)
    (engine := localizer(shop)).index(embeddings=is_embedded)
    [case] = engine.backtest([issue])
    assert case.result == remove_details(expected)

    source = create_source(shop, [issue])
    [example] = load_examples(source.issues, source, AT_REPORT)
    outcome = compute_outcome(example, load_shipped_model(encoder.identity), 31)
    assert outcome.confidence == expected.confidence
    assert outcome.files[RERANKER] == [get_file_paths(expected).index(TEXT) + 1]

    row = json.loads(replace(source.issues[0], repo=shop.path.name, origin=None).to_json())
    data = write_rows(tmp_path / "data.jsonl", [row])
    capfd.readouterr()
    main(["evaluate", str(data), "--repos", str(tmp_path), "--at", "report", "--json"])
    table = json.loads(capfd.readouterr().out)["Top-5 by the share answered"]
    assert table["100%"]["Least confidence"] == expected.confidence


def test_tags_commits_and_fixes_after_as_of_are_invisible(shop, create_source, localizer, tmp_path):
    start, head = shop.git("rev-parse", "HEAD"), commit_edit(shop, 3, MAIL)
    past = shutil.copytree(shop.path, tmp_path / "past" / shop.path.name)
    later = commit_edit(shop, 7, message=f"Fix: {TITLE}")
    create_tag(shop, "v2.0.0", start, 8)
    body = f"Version 2.0.0 at commit {later}\nhttps://github.com/acme/repo/blob/{later}/{TEXT}#L10"
    closed = PastIssue("closed", TITLE, body, get_date(5), get_date(6))
    # The first fix was linked to its issue after the report, and the second was committed after it.
    fixes = [
        PastIssue(fix, TITLE, "", get_date(2), get_date(day), [MAIL], None, fix)
        for fix, day in [(head, 8), (later, 4)]
    ]

    def replay(repo, issues):
        source = create_source(repo, issues)
        issue = next(issue for issue in source.issues if issue.id == closed.id)
        [example] = load_examples([issue], source, AT_REPORT, files=[tmp_path / str(len(issues))])
        return serialize_example(example)

    assert replay(shop, [closed, *fixes]) == replay(past, [closed])
    engine = localizer(shop, fixed_reports=list(map(FixedReport.from_issue, fixes)))
    result = engine.locate(TITLE, body, history_until=get_date(5))
    assert result == localizer(past).locate(TITLE, body, history_until=get_date(5))
    assert (result.commit, engine.locate(TITLE, body).commit) == (head, later)


@pytest.mark.parametrize("has_fix_commit", [False, True])
@pytest.mark.parametrize("version", ["1.0.0", "1.0.1", "2.0.0"])
def test_a_dataset_row_is_never_scored_on_a_commit_with_its_fix(
    shop, create_issue, choose_commit, has_fix_commit, version
):
    create_tag(shop, "v1.0.0", release := shop.git("rev-parse", "HEAD"), 1)
    base = commit_edit(shop, 2, MAIL)
    create_tag(shop, "v2.0.0", fix := commit_edit(shop, 3), 3)
    shop.git("checkout", "--detach", release)
    create_tag(shop, "v1.0.1", commit_edit(shop, 3, message="Backport the fix"), 3)
    shop.git("checkout", "main")
    fix_commit = fix if has_fix_commit else None
    # The row's date, in March, is after the fix.
    row = create_issue(body=f"Version {version}", base_commit=base, fix_commit=fix_commit)
    assert choose_commit(shop, row) == (release if version == "1.0.0" else base)
    assert choose_commit(shop, row, ReplayOptions()) == base


def test_training_reads_the_base_commit_if_a_tracker_fix_precedes_its_report(
    shop, create_source, choose_commit
):
    base, fix = shop.git("rev-parse", "HEAD"), commit_edit(shop, 3)
    [issue] = create_source(shop, [create_tracker_issue(fix, f"At commit {fix}")]).issues
    assert choose_commit(shop, issue) == base


def test_a_closed_issue_reads_the_branch_at_its_date_and_a_judged_one_its_base(
    shop, create_source, choose_commit
):
    start, head = shop.git("rev-parse", "HEAD"), commit_edit(shop, 3)
    commit_edit(shop, 7)
    closed = PastIssue("closed", TITLE, "", get_date(5), get_date(6))
    judged = replace(closed, id="judged", body=f"At {head}", base_commit=start, approved=[TEXT])
    issues = create_source(shop, [closed, judged]).issues
    assert [choose_commit(shop, issue) for issue in issues] == [head, start]


def test_the_cache_key_covers_the_replay_version_and_the_use_of_faiss(
    shop, create_source, localizer, monkeypatch
):
    issue = create_tracker_issue(commit_edit(shop, 9), "")

    def get_file(**options):
        source = create_source(shop, [issue])
        return get_example_files(source.issues, source, replace(AT_REPORT, **options))[0]

    files = [get_file(), get_file(embedding_mode="all")]
    localizer(shop).index()
    files.append(get_file())
    commit_edit(shop, 10)  # A push that is not embedded yet keeps the examples.
    assert get_file() == files[-1]
    monkeypatch.setattr(example_cache, "_REPLAY_VERSION", 0)
    assert len({*files, get_file()}) == 4
