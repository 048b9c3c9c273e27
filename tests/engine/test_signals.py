"""Tests each signal on files that differ only in that signal's input."""

from datetime import UTC, datetime

import pytest

from localizer import FixedReport, RepositoryError
from localizer.core.settings import OPTIONAL_SIGNAL_NAMES
from localizer.signals.registry import FILE_WEIGHTS, METHOD_WEIGHTS, OPTIONAL_NAMES, SIGNALS
from tests.support.repos import get_file_paths
from tests.support.retrieval import retrieve_candidates

SIMILAR_FILES = {
    name: f"def run():\n    return {n}\n" for n, name in enumerate(["a.py", "b.py", "c.py"])
}


@pytest.fixture
def score_signal(localizer, repo):
    """Return a function that maps each path with a positive score to (raw score, reason)."""

    def compute_scores(name, title, body="", **options):
        retrieval = retrieve_candidates(localizer(repo, **options), title, body, OPTIONAL_NAMES)
        scores = retrieval.files.signals[name]
        return {
            path: (scores.scores[index], scores.get_reason(index))
            for index, path in enumerate(retrieval.context.snapshot.paths)
            if scores.scores[index]
        }

    return compute_scores


def commit_change(repo, path, message, date="2024-01-01T00:00:00Z"):
    return repo.commit({path: (repo.path / path).read_text() + "\n"}, message, date)


def test_every_signal_has_a_weight_and_every_suggestion_a_reason(localizer, shop):
    retrieval = retrieve_candidates(localizer(shop), "price", "")
    assert list(retrieval.files.signals) == list(FILE_WEIGHTS)
    assert list(retrieval.score_methods(retrieval.pool).signals) == list(METHOD_WEIGHTS)
    assert all(weight > 0 for weight in [*FILE_WEIGHTS.values(), *METHOD_WEIGHTS.values()])
    result = localizer(shop).locate("price", top=100)
    assert all(item.reasons and 0 <= item.score <= 1 for item in result.files + result.methods)


def test_the_registry_declares_each_signal_once_and_in_column_order(localizer, shop):
    names = [declaration.name for declaration in SIGNALS]
    assert len(set(names)) == len(names)
    columns = list(
        retrieve_candidates(localizer(shop), "price", "", OPTIONAL_NAMES).candidates.signals
    )
    assert columns == [name for name in names if name in columns]


def test_the_command_line_offers_every_optional_signal():
    assert OPTIONAL_SIGNAL_NAMES == OPTIONAL_NAMES


def test_a_mentioned_function_ranks_first(localizer, shop):
    result = localizer(shop).locate("`slugify` leaves a trailing hyphen")
    file, method = result.files[0], result.methods[0]
    assert (file.path, file.reasons[0]) == ("shop/text.py", "defines `slugify`")
    assert (method.name, method.start_line, method.end_line) == ("slugify", 4, 6)
    assert result.answered and 0.5 < result.confidence < 1


def test_a_template_is_ranked_as_a_file(localizer, shop):
    result = localizer(shop).locate("The voucher button on the checkout form does nothing")
    assert get_file_paths(result)[0] == "shop/templates/checkout.html"


def test_a_report_that_matches_nothing_is_not_answered_but_ranked(localizer, shop):
    result = localizer(shop).locate("Thanks!")
    assert (result.confidence, result.answered) == (0, False)
    assert result.files and result.methods


def test_rvsm_favors_the_longer_of_two_equally_similar_files(repo, score_signal):
    repo.commit({"short.txt": "kettle", "long.txt": "kettle " * 50, "other.txt": "teapot"})
    scores = score_signal("rvsm", "kettle")
    assert scores["short.txt"][0] == pytest.approx(0.5)
    assert scores["long.txt"][0] == pytest.approx(0.731, abs=1e-3)


def test_token_match_compares_nouns_and_verbs_with_names(repo, score_signal):
    files = {"a.py": "def boil_kettle(): 1", "b.py": "def green(): kettle", "kettle.py": "x = 1"}
    repo.commit(files)
    assert score_signal("token_match", "The green kettle").keys() == {"a.py", "kettle.py"}


def test_api_docs_scores_the_files_that_use_a_documented_type(repo, score_signal):
    repo.commit(
        {
            "Label.java": "/** Shown in menus and toolbars. */\ninterface Label {}",
            "Engine.java": "class Engine { void draw(Label x) {} }",
            "Other.java": "class Other { void draw(int label) {} }",
        }
    )
    [(path, (_, reason))] = score_signal("api_docs", "toolbar is blank").items()
    assert (path, reason) == ("Engine.java", "uses `Label`, whose documentation matches `toolbar`")


def test_a_qualifier_selects_among_methods_of_the_same_name(localizer, repo):
    source = "class {}:\n    def close(self): pass\n"
    repo.commit({"a.py": source.format("Reader"), "b.py": source.format("Writer")})
    assert localizer(repo).locate("Writer.close hangs").methods[0].name == "Writer.close"


def test_a_class_name_does_not_match_its_constructor(localizer, repo):
    repo.commit({"TypeParser.java": "class TypeParser {\nTypeParser() {}\nvoid limitDepth() {}\n}"})
    result = localizer(repo).locate("`TypeParser` should limit the depth")
    assert result.files[0].reasons[0] == "defines `TypeParser`"
    assert result.methods[0].name == "TypeParser.limitDepth"


def test_named_path_divides_its_score_among_matching_files(repo, score_signal):
    repo.commit(dict.fromkeys(["x/util.py", "y/util.py", "y/main.py"], "pass"))
    assert score_signal("named_path", "See y/util.py.") == {"y/util.py": (1, "named in the report")}
    assert score_signal("named_path", "See util.py")["x/util.py"] == (
        0.5,
        "named in the report as `util.py`",
    )
    assert score_signal("named_path", "See /usr/lib/other/main.py") == {}


def test_similar_fixes_and_commits_score_the_files_that_they_changed(repo, score_signal):
    repo.commit(SIMILAR_FILES)
    fix = commit_change(repo, "b.py", "Fix the leaking kettle")[:7]
    feature = commit_change(repo, "c.py", "Add a kettle")[:7]
    reasons = {
        path: reason for path, (_, reason) in score_signal("similar_commits", "kettle").items()
    }
    assert reasons["c.py"] == f"changed by the similar commit {feature}, `Add a kettle`"
    [(path, (_, reason))] = score_signal("similar_fixes", "The kettle leaks").items()
    assert (path, reason) == ("b.py", f"changed by the similar fix {fix}, `Fix the leaking kettle`")


def test_fixed_reports_count_only_when_their_fix_is_an_ancestor(repo, score_signal):
    repo.commit(SIMILAR_FILES)
    merged = commit_change(repo, "b.py", "Tweak")
    unmerged = commit_change(repo, "c.py", "Tweak")
    repo.git("reset", "--hard", merged)
    date = datetime(2024, 1, 1, tzinfo=UTC)
    reports = [
        FixedReport("Kettle leaks", "", ["b.py"], merged, date),
        FixedReport("Kettle leaks", "", ["c.py"], unmerged, date),
    ]
    assert score_signal("similar_fixes", "leaking kettle", fixed_reports=reports).keys() == {"b.py"}


def test_fix_recency_and_frequency_count_only_fixes(repo, score_signal):
    repo.commit(SIMILAR_FILES)
    for _ in range(3):
        commit_change(repo, "a.py", "Fix a crash", "2024-01-10T00:00:00Z")
    commit_change(repo, "b.py", "Tidy up\n\nCloses #12", "2024-04-20T00:00:00Z")
    commit_change(repo, "c.py", "Add a prefix and a fixture", "2024-04-21T00:00:00Z")
    recency, frequency = score_signal("fix_recency", "run"), score_signal("fix_frequency", "run")
    assert recency["b.py"] == (1, "last fixed on 2024-04-20")
    assert recency["a.py"][0] == 1 / 4
    assert {path: reason for path, (_, reason) in frequency.items()} == {
        "a.py": "changed by 3 earlier fixes",
        "b.py": "changed by 1 earlier fix",
    }


def test_history_follows_renames_and_ignores_bulk_commits(repo, score_signal):
    bulk_files = {f"lib/{n}.txt": "x" for n in range(40)}
    repo.commit(SIMILAR_FILES | bulk_files)
    commit_change(repo, "a.py", "Fix a crash")
    repo.commit({"a.py": None, "src/a.py": "edited = True\n"}, "")
    repo.commit({"src/a.py": None, "src/z.py": "edited = True\n"}, ":100644 Rename")
    repo.commit(dict.fromkeys(bulk_files, "y"), "Fix formatting")
    assert score_signal("fix_frequency", "run").keys() == {"src/z.py"}


def test_commits_and_fixes_after_history_until_are_ignored(localizer, repo):
    repo.commit(SIMILAR_FILES)
    old_commit = commit_change(repo, "b.py", "Tweak", "2024-01-02T00:00:00Z")
    commit_change(repo, "c.py", "Fix the kettle", "2024-06-01T00:00:00Z")
    later_report = FixedReport("kettle", "", ["b.py"], old_commit, datetime(2024, 6, 1, tzinfo=UTC))
    engine = localizer(repo, fixed_reports=[later_report])

    def format_reasons(**options):
        return str([file.reasons for file in engine.locate("kettle", **options).files])

    assert format_reasons().count("changed by the similar") == 2
    assert "changed by" not in format_reasons(history_until=datetime(2024, 3, 1, tzinfo=UTC))


@pytest.mark.parametrize("ref", [None, "HEAD"])
def test_history_until_ranks_the_head_of_that_date(localizer, repo, ref):
    old_commit = repo.commit(SIMILAR_FILES)
    repo.commit({"kettle.py": "def kettle(): pass\n"}, date="2024-06-01T00:00:00Z")
    engine = localizer(repo)
    result = engine.locate("kettle", ref=ref, history_until=datetime(2024, 2, 1, tzinfo=UTC))
    assert (result.commit, result.head) == (old_commit, None)
    assert {file.path for file in result.files} == set(SIMILAR_FILES)
    with pytest.raises(RepositoryError, match="older than the history"):
        engine.locate("kettle", ref=ref, history_until=datetime(2023, 1, 1, tzinfo=UTC))
