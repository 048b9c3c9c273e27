"""Applies a language model's answer to a local ranking."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

from localizer.core.errors import LlmError
from localizer.core.hit_rates import compute_file_probability, is_confident
from localizer.core.results import (
    NO_EVIDENCE,
    FileSuggestion,
    LlmAssessment,
    Localization,
    MethodSuggestion,
)
from localizer.llm.calibration import compute_confidence
from localizer.llm.prompt import MAX_PICKS, Candidate, Prompt
lazy from localizer.llm.language_model import Answer, AnswerSource
lazy from localizer.llm.reply import Reply

_CHOSEN = ("chosen by the language model",)


@dataclass(frozen=True)
class Draft:
    """A local ranking that holds every candidate of `prompt`. It can be sent between processes."""

    ranking: Localization
    prompt: Prompt | None
    top: int
    threshold: float

    @property
    def local_result(self) -> Localization:
        return self._truncate_result(self.ranking)

    def rerank(self, source: AnswerSource | None) -> Localization:
        """Return the first `top` rows in the model's order, or in the local one if it fails."""
        if not source:
            return self.local_result
        if not self.prompt:
            return replace(self.local_result, reranker_reason="the report matches no code")
        try:
            answer = source.get_answer(self.prompt)
        except LlmError as error:
            return replace(self.local_result, reranker_reason=str(error), llm_failure=error.outcome)
        if not answer.reply:
            reason = "the language model's reply is invalid"
            if answer.is_truncated:
                reason = "the language model's reply exceeds LOCALIZER_LLM_REPLY_TOKENS"
            return replace(self.local_result, reranker_reason=reason, llm_failure="invalid")
        result = _apply_reply(self.ranking, self.prompt, answer.reply, answer, source)
        answered = is_confident(result.confidence, self.threshold)
        return self._truncate_result(replace(result, answered=answered))

    def _truncate_result(self, result: Localization) -> Localization:
        file_count, method_count = (min(self.top, len(r)) for r in (result.files, result.methods))
        return result.select_rows(range(file_count), range(method_count))


def _apply_reply(
    local: Localization, prompt: Prompt, reply: Reply, answer: Answer, source: AnswerSource
) -> Localization:
    lines: dict[Candidate, int | None] = {}  # In the model's order. A repeated pick is ignored.
    for pick in reply.ranking[:MAX_PICKS]:
        lines.setdefault(prompt.candidates[pick.candidate - 1], pick.line)
    paths = [file.path for file in local.files]
    file_order = _move_to_front([paths.index(pick.path) for pick in lines], len(paths))
    places = [method.place for method in local.methods]
    lines_by_place = {p.place: line for p, line in lines.items() if isinstance(p, MethodSuggestion)}
    picks = list(map(places.index, lines_by_place))
    result = local.select_rows(file_order, _move_to_front(picks, len(local.methods)))

    def add_line(method: MethodSuggestion) -> MethodSuggestion:
        line, method = lines_by_place.get(method.place) or 0, replace(method, is_selected=None)
        if method.place in lines_by_place and method.reasons == NO_EVIDENCE:
            method = replace(method, reasons=_CHOSEN)
        return (
            replace(method, line=line) if method.start_line <= line <= method.end_line else method
        )

    def update_file(file: FileSuggestion, at_rank: FileSuggestion) -> FileSuggestion:
        """A probability stays with its rank too. A chosen file is shown even without evidence."""
        if file.reasons == NO_EVIDENCE and any(pick.path == file.path for pick in lines):
            file = replace(file, reasons=_CHOSEN, probability=None)
        probability = 0.0 if file.probability == 0 else compute_file_probability(at_rank.score)
        return replace(file, probability=probability, is_selected=None)

    assessment = LlmAssessment(
        model=source.name,
        is_defect=reply.is_defect,
        confidence=reply.confidence / 100,
        agreement=round(1 / (file_order[0] + 1), 4),
        local_confidence=local.confidence,
        prompt_tokens=answer.prompt_tokens,
        reply_tokens=answer.reply_tokens,
        seconds=answer.seconds,
    )
    return replace(
        result,
        confidence=compute_confidence(assessment, source.calibration),
        files=_copy_scores(
            list(map(update_file, result.files, local.files, strict=True)), local.files
        ),
        methods=_copy_scores(list(map(add_line, result.methods)), local.methods),
        is_defect=local.is_defect and reply.is_defect,
        reranker="llm",
        reranker_reason="the language model "
        + ("ordered the candidates" if reply.is_defect else "read the report as no defect"),
        llm=assessment,
    )


def _move_to_front(indices: Sequence[int], count: int) -> list[int]:
    return list(dict.fromkeys([*indices, *range(count)]))


def _copy_scores[Row: (FileSuggestion, MethodSuggestion)](
    rows: Sequence[Row], local_rows: Sequence[Row]
) -> tuple[Row, ...]:
    """Scores are assigned by rank, so that they descend."""
    return tuple(replace(row, score=old.score) for row, old in zip(rows, local_rows, strict=True))
