"""The weighted sum of normalized signals, and the reasons for an item's score."""

import re
from collections.abc import Mapping
from enum import IntEnum

import numpy as np

from localizer.core.arrays import FloatArray, IntArray
from localizer.core.terms import pack_text
from localizer.signals.registry import PRIOR_NAMES, WEIGHTED_SIGNALS
from localizer.signals.scores import SignalScores

_MAX_REASONS = 3
_WORD_LIST = re.compile(r"(?P<prefix>(?:`[^`]+`)?[^`]+)(?P<words>`\w+`(?:, `\w+`)*)")
_MIN_DIRECT_SCORE, _MIN_SCORE = 0.15, 0.3  # Normalized: 1 is the maximum over all items.


class _Tier(IntEnum):
    """The order in which reasons are listed."""

    DIRECT = 0  # Cites the report, so it is easy to verify.
    NORMAL = 1
    GENERIC = 2  # This and the next are listed only if there is no other reason.
    WEAK = 3


class WeightedSum:
    """Ranks `items`, which are file or definition indices. Scores are between 0 and 1."""

    def __init__(
        self, items: IntArray, signals: Mapping[str, SignalScores], weights: Mapping[str, float]
    ) -> None:
        self.items, self._weights = items, weights
        self.signals: dict[str, SignalScores] = {}
        self.scaled: dict[str, FloatArray] = {}
        self.scores: FloatArray = np.zeros(len(items))
        for name, signal in signals.items():
            self.add_signal(name, signal)

    def add_signal(self, name: str, signal: SignalScores) -> None:
        self.signals[name] = signal
        self.scaled[name] = _normalize_scores(signal.scores.take(self.items), signal.full_score)
        self.scores += self._weights.get(name, 0) / sum(self._weights.values()) * self.scaled[name]

    def get_reasons(
        self, index: int, label: str, scope: str = "", *, with_priors: bool = False
    ) -> tuple[str, ...]:
        """Return at most `_MAX_REASONS` reasons for the score of `items[index]`.

        Matching words are omitted if they are in `scope`, which the item shares with its siblings,
        or in its `label` once a reason has cited the report.
        """
        item = int(self.items[index])

        def get_priority(name: str) -> tuple[_Tier, float]:
            declaration, score = WEIGHTED_SIGNALS[name], self.scaled[name][index]
            if declaration.reason_rank and score >= _MIN_DIRECT_SCORE:
                return _Tier.DIRECT, declaration.reason_rank
            tier = _Tier.GENERIC if declaration.is_generic else _Tier.NORMAL
            return tier if score >= _MIN_SCORE else _Tier.WEAK, -score * self._weights.get(name, 0)

        reasons: dict[str, str] = {}
        names = [name for name, signal in self.signals.items() if signal.scores[item] > 0]
        names = [name for name in names if with_priors or name not in PRIOR_NAMES]
        quoted_text = ""
        for name in sorted(names, key=get_priority):
            tier, _ = get_priority(name)
            if len(reasons) == _MAX_REASONS or (reasons and tier > _Tier.NORMAL):
                break
            reason = self.signals[name].get_reason(item)
            # A reason that cites the report may repeat the item's name: `parse` in parse.py.
            text = quoted_text if WEIGHTED_SIGNALS[name].reason_rank else f"{quoted_text} {scope}"
            if reason := reason and _remove_known_words(reason, text):
                quoted_text = " ".join([quoted_text, *reason.split("`")[1::2]])
                scope = f"{scope} {label}" if tier is _Tier.DIRECT else scope
                # Deduplicate by the first word outside code spans, such as "matches" or "changed".
                reasons.setdefault(" ".join(reason.split("`")[::2]).split()[0], reason)
        return tuple(reasons.values())


def _remove_known_words(reason: str, known_text: str) -> str | None:
    """Remove from a reason that lists words those that `known_text` has, even inflected."""
    if not (match := _WORD_LIST.fullmatch(reason)):
        return reason
    known_terms, known_text = _extract_terms(known_text), known_text.lower()
    words = [
        word
        for word in match["words"].split(", ")
        if word.strip("`").lower() not in known_text
        and not set() < _extract_terms(word) <= known_terms
    ]
    return f"{match['prefix']}{', '.join(words)}" if words else None


def _extract_terms(text: str) -> set[int]:
    return set(np.frombuffer(pack_text(text), "<u4").tolist())


def _normalize_scores(scores: FloatArray, full_score: float) -> FloatArray:
    """Min-max scaling. If all scores are equal and positive, as for a single file, each is 1."""
    if not (maximum := scores.max(initial=0)):
        return np.zeros(len(scores))
    if full_score:
        return scores / max(full_score, float(maximum))
    score_range = maximum - (minimum := scores.min())
    return (scores - minimum) / score_range if score_range else np.ones(len(scores))
