"""The shipped model, its settings, and bundles."""

import json

import numpy as np
import pytest

from localizer import Bundle, Encoder, LocalizerError, ModelError
from localizer.encoding.encoder import DEFAULT_ENCODER
from localizer.ranking.bundle import SHIPPED_MODEL_DIRECTORY, load_shipped_model
from localizer.ranking.features import EMBEDDING_COLUMNS
from localizer.replay.datasets import parse_stored_issues
from tests.support.repos import get_file_paths
from tests.support.retrieval import retrieve_candidates

BUG = "`slugify` leaves a trailing hyphen", "`slugify('a!')` returns `a-`, and should return `a`."
QUESTION = "How do I use `slugify`?", "Is there a way to call it from my own project? Thanks!"


def edit_manifest(bundle, edit):
    manifest = json.loads(bundle.files["manifest.json"])
    edit(manifest)
    return Bundle({**bundle.files, "manifest.json": json.dumps(manifest).encode()})


@pytest.fixture
def bundle(encoder):
    return Bundle.from_model(load_shipped_model(encoder.identity))


def test_the_shipped_model_was_trained_with_the_default_encoder_and_its_adapter():
    model = Bundle.from_directory(SHIPPED_MODEL_DIRECTORY).load_model(None)
    identities = [Encoder(DEFAULT_ENCODER, name).identity for name in (None, "shipped", "none")]
    assert model.encoder == identities[0] == identities[1] != identities[2]


def test_the_shipped_model_is_small_and_contains_no_pickle():
    files = list(SHIPPED_MODEL_DIRECTORY.iterdir())
    assert {file.suffix for file in files} == {".json", ".safetensors"}
    assert sum(file.stat().st_size for file in files) < 3_000_000


def test_serialization_keeps_the_stored_file_names_and_tensor_keys():
    shipped = Bundle.from_directory(SHIPPED_MODEL_DIRECTORY)
    files = Bundle.from_model(shipped.load_model(None)).files
    assert files["weights.safetensors"] == shipped.files["weights.safetensors"]
    assert files.keys() == shipped.files.keys()


def test_the_shipped_trees_read_every_feature_but_the_embeddings(shop, localizer, encoder):
    retrieval, model = (
        retrieve_candidates(localizer(shop), *BUG),
        load_shipped_model(encoder.identity),
    )
    item = model.rank(retrieval.candidates, retrieval.build_function_features).shortlisted
    for trees, features in (
        (model.shortlist, item.features),
        (model.methods, item.function_features),
    ):
        assert set(trees.boosters[0].feature_names) == features.keys() - EMBEDDING_COLUMNS
    assert model.methods.linear_weights["semantic"] > 0


def test_a_near_function_is_ranked_although_its_file_is_not_shortlisted(
    project, localizer, encoder
):
    retrieval = retrieve_candidates(localizer(project), "`show_balf` is wrong")
    model, candidates = load_shipped_model(encoder.identity), retrieval.candidates
    every_function = retrieval.build_function_features(np.arange(len(candidates.paths)))
    last_file = every_function.file_indices[-1]

    def list_scored_files(similarity):
        candidates.signals["semantic"][:] = every_function.signals["semantic"][:] = 0
        candidates.signals["semantic"][last_file] = similarity
        every_function.signals["semantic"][-1] = similarity
        return model.rank(candidates, every_function.select_files).scored.functions.files

    assert last_file not in list_scored_files(0)
    assert last_file in list_scored_files(1)


@pytest.mark.parametrize(
    ("title", "body", "is_defect"),
    [
        (*BUG, True),
        (*QUESTION, False),
        ("[Feature] Let `slugify` keep underscores", "It would help with file names.", False),
        ("`slugify` 传入空字符串时报错", "程序崩溃，抛出异常。", True),  # noqa: RUF001
        ("如何使用 `slugify`", "想问一下有没有示例", False),
        ("`slugify` falla con una cadena vacía", "Devuelve un error.", True),
        ("Как настроить `slugify`?", "Подскажите, пожалуйста, пример.", False),
    ],
)
def test_only_a_defect_is_answered(shop, localizer, title, body, is_defect):
    result = localizer(shop).locate(title, body)
    assert (result.is_defect, result.answered) == (is_defect, is_defect)
    assert result.select_shown_files(5)[0].path == "shop/text.py"


def test_the_threshold_is_a_setting(shop, localizer, monkeypatch):
    assert localizer(shop, threshold=0).locate(*QUESTION).answered
    assert not localizer(shop, threshold=0).locate("Thanks!").answered
    monkeypatch.setenv("LOCALIZER_THRESHOLD", "1")
    assert not localizer(shop).locate(*BUG).answered


@pytest.mark.parametrize(("name", "value"), [("THRESHOLD", "80%"), ("SHORTLIST", "0")])
def test_the_error_for_an_invalid_setting_names_the_variable(
    shop, localizer, monkeypatch, name, value
):
    monkeypatch.setenv(f"LOCALIZER_{name}", value)
    with pytest.raises(LocalizerError, match=f"LOCALIZER_{name} is '{value}'"):
        localizer(shop)


@pytest.mark.parametrize("shortlist", [1, 31, 200])
def test_every_file_can_be_listed_with_descending_scores(project, rows, localizer, shortlist):
    result = localizer(project, shortlist=shortlist).locate("`show_balf` is wrong", top=1000)
    assert len(set(get_file_paths(result))) == len(result.files) == 2 * len(rows)
    for suggestions in (result.files, result.methods):
        scores = [suggestion.score for suggestion in suggestions]
        assert scores == sorted(scores, reverse=True)


def test_a_bundle_round_trips_through_bytes_and_through_a_model(bundle):
    assert Bundle.from_bytes(bundle.to_bytes()) == bundle
    assert Bundle.from_model(bundle.load_model(None)) == bundle
    with pytest.raises(ModelError, match="corrupt"):
        Bundle.from_bytes(bundle.to_bytes()[:-99])


@pytest.mark.parametrize(
    ("mutate", "cause"),
    [
        (
            lambda b: edit_manifest(b, lambda m: m["model"].update(encoder="other")),
            "another encoder",
        ),
        (
            lambda b: edit_manifest(b, lambda m: m["model"]["features"].update(version=0)),
            "features",
        ),
        (lambda b: Bundle({**b.files, "weights.safetensors": b""}), "corrupt"),
        (lambda b: Bundle({**b.files, "shortlist-1.json": b"{"}), "corrupt"),
        (lambda b: Bundle({**b.files, "shortlist-1.json": b""}), "corrupt"),
        (lambda b: Bundle({**b.files, "manifest.json": b"[]"}), "corrupt"),
    ],
)
def test_an_incompatible_or_corrupt_model_is_not_used(
    shop, localizer, bundle, caplog, mutate, cause
):
    never_answering = edit_manifest(
        bundle, lambda manifest: manifest["model"]["gate"].update(threshold=1)
    )
    assert not localizer(shop, bundle=never_answering).locate(*BUG).answered
    assert localizer(shop, bundle=mutate(never_answering)).locate(*BUG) == localizer(shop).locate(
        *BUG
    )
    assert cause in caplog.text


def test_a_newer_format_is_rejected(shop, localizer, bundle):
    with pytest.raises(ModelError, match="Upgrade Localizer"):
        localizer(shop, bundle=edit_manifest(bundle, lambda manifest: manifest.update(format=3)))


def test_the_examples_of_format_1_are_readable():
    row = (
        '{"id": "7", "repo": "", "title": "Leak", "body": "", "kind": "issue", "files": ["a.py"], '
        '"created_at": "2024-03-01T00:00:00+00:00", "base_commit": "aaaaaaa", "language": null, '
        '"fixed_at": "2024-03-02T00:00:00+00:00", "fix_commit": "bbbbbbb", "lines": {}, '
        '"functions": []}\n'
    )
    old = Bundle({"manifest.json": b'{"format": 1, "model": null}', "examples.jsonl": row.encode()})
    [issue] = parse_stored_issues(old.examples)
    assert json.loads(issue.to_json()) == json.loads(row)
