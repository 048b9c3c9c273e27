"""Decides which reports go to the language model, and recalibrates its answers each night."""

from dataclasses import replace

from bot.context.bot import RepositoryContext
from bot.queue.slots import release_current_slot
from bot.store.llm import NO_ISSUE, IssueLlmStore, list_scored_assessments
from bot.tasks.issue_thread import IssueThread
from bot.tasks.retention import compute_reply_digest
from localizer import LlmAssessment, LlmError, LlmSettings, PastIssue
lazy from localizer import ChatEndpoint, Completion, LanguageModel, Prompt, fit_llm_calibration

OPTED_OUT = "`localizer.yml` turns the language model off"
_CONFIDENTIAL = "a confidential issue is not sent to the language model"
_INTERNAL_NOTES = "internal notes are not sent to the language model"
_OPTIONAL_USE_FRACTION = 0.5  # Of the daily limit. The rest is kept for answers.

type LlmChoice = LanguageModel | str  # Else the reason why it is not used, or "" if none is set.


def select_thread_llm(thread: IssueThread, *, reads_internal_notes: bool) -> LlmChoice:
    context, issue = thread.context, thread.issue
    if isinstance(endpoint := select_endpoint(context), str):
        return endpoint
    is_allowed = context.bot.llm_reads_confidential
    if not is_allowed and (issue.is_confidential or reads_internal_notes):
        return _CONFIDENTIAL if issue.is_confidential else _INTERNAL_NOTES
    digest = compute_reply_digest(context.key, issue.title, issue.body, issue.is_confidential)
    return _apply_calibration(context, _create_llm(context, endpoint, issue.number, digest))


def select_trial_llm(context: RepositoryContext) -> LlmChoice:
    """Return the model for a report from the "Try it" page."""
    if isinstance(endpoint := select_endpoint(context), str):
        return endpoint
    return _reduce_limit(_apply_calibration(context, _create_llm(context, endpoint, NO_ISSUE, "")))


def create_backtest_llm(
    context: RepositoryContext, endpoint: ChatEndpoint, issue: PastIssue
) -> LanguageModel:
    """It is not calibrated, since the calibration was fitted to these issues."""
    digest = compute_reply_digest(context.key, issue.title, issue.body, is_confidential=False)
    return _reduce_limit(_create_llm(context, endpoint, int(issue.id), digest))


def create_local_llm() -> LanguageModel | None:
    """Return the model for commands that run on a clone, without a database."""
    settings = LlmSettings.from_environment()
    return LanguageModel.from_settings(settings) if settings else None


def select_endpoint(context: RepositoryContext) -> ChatEndpoint | str:
    if not (endpoint := context.bot.llm_endpoint):
        return ""
    return endpoint if context.config.llm else OPTED_OUT


def update_calibration(context: RepositoryContext) -> None:
    if settings := context.bot.llm_settings:
        rows = list_scored_assessments(context.database, context.repository, settings.model)
        weights = fit_llm_calibration([(LlmAssessment(**fields), hit) for fields, hit in rows])
        calibration = {"model": settings.model, "weights": weights, "answer_count": len(rows)}
        context.database.update_row(context.repository, llm_calibration=calibration)


def _create_llm(
    context: RepositoryContext, endpoint: ChatEndpoint, number: int, digest: str
) -> LanguageModel:
    def complete(prompt: Prompt) -> Completion:
        # The issue can have become confidential since it was read, as during a first indexing.
        is_allowed = number == NO_ISSUE or context.bot.llm_reads_confidential
        if not (is_allowed or context.project.select_citable_issues([number])):
            raise LlmError("confidential", _CONFIDENTIAL)
        with release_current_slot():
            return endpoint.complete(prompt)

    store = IssueLlmStore(context.database, context.key, number, digest)
    return LanguageModel(endpoint.settings, complete, store)


def _apply_calibration(context: RepositoryContext, llm: LanguageModel) -> LanguageModel:
    stored = context.repository.llm_calibration or {}
    return replace(llm, calibration=stored["weights"]) if stored.get("model") == llm.name else llm


def _reduce_limit(llm: LanguageModel) -> LanguageModel:
    daily_tokens = int(llm.settings.daily_tokens * _OPTIONAL_USE_FRACTION)
    return replace(llm, settings=replace(llm.settings, daily_tokens=daily_tokens))
