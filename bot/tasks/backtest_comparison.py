"""Compares a backtest's cases with and without the language model."""

from collections.abc import Sequence
from dataclasses import dataclass

from localizer import Localization, PairedRates, Replayed, is_hit


@dataclass(frozen=True)
class RankingScore:
    """One ranking of a case. The field names are keys of stored JSON and of `backtest --json`."""

    confidence: float
    is_hit: bool  # The fix changed one of the files that a comment shows.
    is_first_file_fixed: bool
    is_first_method_fixed: bool | None  # None if the fix changed no known function.

    @classmethod
    def from_result(cls, result: Localization, replayed: Replayed) -> RankingScore:
        paths = [file.path for file in result.select_shown_files(len(result.files))]
        methods = [method.place for method in result.methods[:1] if result.confidence]
        method_hit = is_hit(methods, replayed.fixed_methods) if replayed.fixed_methods else None
        hits = is_hit(paths, replayed.fixed), is_hit(paths[:1], replayed.fixed)
        return cls(result.confidence, *hits, method_hit)


@dataclass(frozen=True)
class LlmCase:
    local: RankingScore
    reranked: RankingScore  # Equal to `local` if the model gave no reply.
    tokens: int
    failure: str | None

    @classmethod
    def from_replay(cls, replayed: Replayed) -> LlmCase | None:
        if not (local := replayed.local_result) or not (result := replayed.result):
            return None
        tokens = result.llm.prompt_tokens + result.llm.reply_tokens if result.llm else 0
        scores = [RankingScore.from_result(each, replayed) for each in (local, result)]
        return cls(scores[0], scores[1], tokens, result.llm_failure and result.reranker_reason)


@dataclass(frozen=True)
class LlmComparison:
    rates: dict[str, PairedRates]  # By label. `before` is the local ranking.
    case_count: int
    tokens: int
    failures: dict[str, int]  # The number of cases, by reason.

    @property
    def summary(self) -> str:
        text = f"The language model used {self.tokens:,} tokens on {self.case_count} case(s)."
        notes = (f"On {n}, the local ranking stood, as {r}." for r, n in self.failures.items())
        return " ".join([text, *notes])


def compare_cases(
    cases: Sequence[tuple[LlmCase, bool, bool]], fixed_cases: Sequence[LlmCase]
) -> LlmComparison:
    """`cases` tell whether each ranking is commented on. `fixed_cases` are those with a fix."""
    pairs = {
        "The first method was changed": [
            (bool(case.local.is_first_method_fixed), case.reranked.is_first_method_fixed)
            for case in fixed_cases
            if case.reranked.is_first_method_fixed is not None
        ],
        "The first file was changed": [
            (case.local.is_first_file_fixed, case.reranked.is_first_file_fixed)
            for case in fixed_cases
        ],
        "A right comment": [
            (local and case.local.is_hit, reranked and case.reranked.is_hit)
            for case, local, reranked in cases
        ],
        "A wrong comment": [
            (local and not case.local.is_hit, reranked and not case.reranked.is_hit)
            for case, local, reranked in cases
        ],
    }
    failures = [case.failure for case, _, _ in cases if case.failure]
    return LlmComparison(
        {label: PairedRates.from_pairs(rows) for label, rows in pairs.items() if rows},
        len(cases),
        sum(case.tokens for case, _, _ in cases),
        {reason: failures.count(reason) for reason in failures},
    )
