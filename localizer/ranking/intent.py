"""The features of the linear model that tells a defect from a request or a question."""

import re
from itertools import pairwise

import numpy as np

from localizer.core.terms import hash_term
from localizer.ranking.candidates import Matrix

_BUCKET_COUNT = 1 << 16
_MAX_BODY_LENGTH = 1000  # The rest is mostly logs, code and versions.
_NORM_SMOOTHING = 60  # In n-grams. Gives a short text a smaller norm than a complete report.
_QUESTION_MARK_WEIGHT, _TAG_WEIGHT = 0.3, 0.7
_STEM_LENGTH = 5
# Chinese and Japanese have no spaces, and Korean attaches endings, so each character is a token.
_TOKEN = re.compile(
    r"[\u3040-\u30ff\u3400-\u9fff\uac00-\ud7af]|[^\W\d\u3040-\u9fff\uac00-\ud7af]+|\?"
)
_TITLE_TAG = re.compile(r"[^\]:\u3011\uff1a]{1,25}[\]:\u3011\uff1a]")  # `[FR]` or `Bug:`
_CODE_SPAN = re.compile(r"`[^`\n]+`")


def compute_intent_features(title: str, body: str) -> Matrix:
    """Hash words, their stems and word pairs. Stop words are kept: they best show the intent."""
    vector = np.zeros(_BUCKET_COUNT + 1, np.float32)
    for part, text in (("title", title), ("body", body[:_MAX_BODY_LENGTH])):
        text = _CODE_SPAN.sub(" _ ", text.lower().replace("\N{FULLWIDTH QUESTION MARK}", "?"))
        words = ["^", *_TOKEN.findall(text)]
        ngrams = {*words, *map(" ".join, pairwise(words))}
        # A stem is shared by the title and the body, which helps languages with few examples.
        keys = {f"{part} {ngram}" for ngram in ngrams} | {word[:_STEM_LENGTH] for word in words}
        buckets = np.unique([hash_term(key) % _BUCKET_COUNT for key in keys])
        vector[buckets] += (len(buckets) + _NORM_SMOOTHING) ** -0.5
        vector[hash_term(f"{part}!?") % _BUCKET_COUNT] += _QUESTION_MARK_WEIGHT * ("?" in text)
    if tag := _TITLE_TAG.match(title.lower()):  # The reporter's own label outweighs a long body.
        tokens = _TOKEN.findall(tag[0])
        for token in tokens:
            vector[hash_term(f"tag {token}") % _BUCKET_COUNT] += _TAG_WEIGHT * len(tokens) ** -0.5
    vector[-1] = 1  # The intercept.
    return vector
