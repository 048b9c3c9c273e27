"""Vectors that an earlier release stored are rebuilt."""

import sqlite3
from contextlib import closing

from localizer.serving import background_upgrade
from localizer.serving.query import Query


def store_outdated_vectors(engine):
    engine.index()
    with (
        closing(sqlite3.connect(next(engine.index_directory.glob("*.sqlite")))) as database,
        database,
    ):
        [(table,)] = database.execute("SELECT name FROM sqlite_master WHERE name LIKE 'embedded%'")
        database.execute(f"ALTER TABLE {table} RENAME TO embedded_earlier")


def test_a_commit_that_an_earlier_release_embedded_is_complete_after_upgrade(localizer, shop):
    store_outdated_vectors(localizer(shop))
    engine = localizer(shop)
    assert (engine.needs_upgrade, engine.locate("slugify").embeddings) == (True, "on-demand")
    assert engine.upgrade() is None
    assert (engine.needs_upgrade, engine.locate("slugify").embeddings) == (False, "complete")


def test_the_background_process_gets_the_clone_and_never_its_url(localizer, shop, monkeypatch):
    url, calls = shop.path.as_uri(), []
    store_outdated_vectors(localizer(url))
    monkeypatch.setattr(background_upgrade, "_NICENESS", 0)
    monkeypatch.setattr(background_upgrade, "start_detached", lambda *call: calls.append(call))
    Query(url, "slugify", "", None, None, 1, False).locate(engine := localizer(url))
    [(_, arguments)] = calls
    assert url not in str(arguments)
    background_upgrade.run_upgrade(*arguments)
    assert not engine.needs_upgrade
