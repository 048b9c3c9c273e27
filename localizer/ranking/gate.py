"""The gate estimates the probability that the fix changes one of the files shown."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike
from scipy.special import entr, expit, logit, softmax

from localizer.core.arrays import FloatArray, IntArray, argsort_descending
from localizer.core.hit_rates import MIN_CONFIDENCE, is_confident
from localizer.core.settings import DEFAULT_SHORTLIST_SIZE
from localizer.ranking.candidates import Candidates, Matrix
from localizer.ranking.intent import compute_intent_features
from localizer.ranking.trees import BASE_MARGIN, Features, TreeEnsemble, broadcast_columns

SHOWN_FILE_COUNT = 5

_MARGIN_OFFSET, _MIN_PROBABILITY = 1.2, 1e-3
_DIRECT_SIGNALS = ("stack_frames", "named_path", "message", "bm25_content", "bm25_path")
_AGREEMENT_COLUMNS = (
    *("bm25_content", "bm25_content_title", "bm25_function", "bm25_path", "rvsm"),
    *("named_symbol", "commit_profile", "commit_profile_title", "similar_commits"),
)
_SHOWN_COLUMNS = (
    *("stack_frames", "named_path", "named_symbol", "message", "key"),
    *("most_similar_fix_raw", "name_in_title_raw", "title_covered_raw"),
    *("cosine_title_raw", "changes_quarter", "best_function"),
)


class GateResult(NamedTuple):
    confidence: float
    is_defect: bool


@dataclass(frozen=True)
class Gate:
    """Confidence is P(hit), times a factor that is near 0 for a request or a question."""

    trees: TreeEnsemble
    # The index of its input in `ShortlistedFiles.stage_scores`. It stays at 1, the shipped
    # shortlist, if there was too little data to calibrate the gate for an adapted one.
    stage: int
    intent_weights: Matrix  # Logistic weights for `compute_intent_features`.
    slope: float
    intercept: float
    threshold: float

    def apply(self, candidates: Candidates, features: Features) -> GateResult:
        is_matched = any(candidates.max_scores[name] for name in _DIRECT_SIGNALS)
        if not is_matched or candidates.statistics["says_nothing"]:
            return GateResult(0.0, True)
        intent = compute_intent_features(candidates.title, candidates.body) @ self.intent_weights
        [margin] = self.trees.predict(features)
        probability = float(expit(intent) * expit(self.slope * margin + self.intercept))
        return GateResult(max(round(probability, 4), MIN_CONFIDENCE), bool(intent > 0))

    def should_answer(self, confidence: float) -> bool:
        return is_confident(confidence, self.threshold)


def compute_gate_features(
    candidates: Candidates, features: Features, scores: FloatArray, shown: IntArray
) -> Features:
    """Return one row that describes the files `shown`, among all with `features` and `scores`."""
    shortlist = argsort_descending(scores, DEFAULT_SHORTLIST_SIZE)
    statistics, maxima = candidates.statistics, candidates.max_scores
    probabilities = softmax(scores)
    shown_mass = probabilities[shown].sum().clip(_MIN_PROBABILITY, 1 - _MIN_PROBABILITY)
    best_remaining = np.delete(scores, shown).max(initial=scores.max() - 10)
    agreement_columns = [features[name] for name in _AGREEMENT_COLUMNS]
    columns: dict[str, ArrayLike] = {
        # The first four are RLocator's features.
        "report_length": statistics["report_length"],
        "source_length": np.median(features["length"][shortlist]) * maxima["length"],
        "stack_trace": statistics["frames"] > 0,
        "similarity": features["shared_words"][shortlist].mean() * maxima["shared_words"],
        **{name: statistics[name] for name in ("title_terms", "own_symbols", "source_files")},
        "folders_shown": len({candidates.paths[index].rpartition("/")[0] for index in shown}),
        "agreement": np.mean([c[shown].max() / (c.max() or 1) for c in agreement_columns]),
        "agreement_on_first": np.mean([column[shown[0]] for column in agreement_columns]),
        "sum_share_shown": features["sum_share"][shown].sum(),
        "share_shown": shown_mass,
        "share_first": probabilities[shown[0]],
        "files_shown": len(shown),
        "best_sum": features["sum"][shown].max(),
        "margin_over_the_rest": scores[shown].max() - best_remaining,
        "certainty": -entr(probabilities).sum(),
        BASE_MARGIN: logit(shown_mass) + _MARGIN_OFFSET,
        **{f"shown_{name}": features[name][shown].max() for name in _SHOWN_COLUMNS},
    }
    return broadcast_columns(columns, 1)
