from dataclasses import replace

import numpy as np

from localizer import Bundle
from localizer.ranking.bundle import load_shipped_model
from localizer.ranking.trees import BASE_MARGIN, TreeEnsemble, broadcast_columns
from localizer.training.fitting import QueryGroup, fit_linear_weights


def test_linear_weights_fit_the_labels_but_are_not_negative_for_a_monotone_signal():
    def create_group(size):
        is_gold = np.arange(size) == size - 1
        columns = {BASE_MARGIN: -0.1 * np.arange(size), "label": is_gold, "stack_frames": ~is_gold}
        return QueryGroup(broadcast_columns(columns, size), is_gold)

    trees = fit_linear_weights([create_group(size) for size in range(1, 9)] * 10, TreeEnsemble())
    assert trees.predict(create_group(6).features).argmax() == 5
    assert trees.linear_weights["label"] > 0 == trees.linear_weights["stack_frames"]
    refitted = fit_linear_weights([create_group(4)], trees, ["stack_frames"])
    assert refitted.linear_weights == trees.linear_weights
    assert fit_linear_weights([create_group(1)], TreeEnsemble()) == TreeEnsemble()


def test_linear_weights_round_trip_through_a_bundle(encoder):
    model = load_shipped_model(encoder.identity)
    adapted = replace(model, shortlist=replace(model.shortlist, linear_weights={"rvsm": 0.1}))
    loaded = Bundle.from_bytes(Bundle.from_model(adapted).to_bytes()).load_model(None)
    assert loaded.shortlist.linear_weights == {"rvsm": 0.1}
    assert loaded.methods.linear_weights == model.methods.linear_weights != {}
