"""Tests an endpoint with a generated request of the configured size. It holds no user's code."""

import time

from localizer.core.results import FileSuggestion, Localization, MethodSuggestion
from localizer.llm.endpoint import ChatEndpoint
from localizer.llm.prompt import MAX_FUNCTIONS, CodeContext, build_prompt
from localizer.llm.reply import parse_reply
from localizer.report.parser import Report, normalize_report

_TITLE = "The average of an empty list raises ZeroDivisionError"
_PATH, _LINES_PER_FUNCTION, _DEFECT_INDEX = "statistics.py", 40, 2
_MIN_TOKEN_RATIO = 0.6  # Of the server's count to the estimate. Tokenizers differ by less.


def probe_endpoint(endpoint: ChatEndpoint) -> tuple[float, str]:
    """Return the seconds that a reply took, and a warning or "". Raise `LlmError` on a failure."""
    lines, methods = list[str](), []
    for index in range(MAX_FUNCTIONS):
        name, body = f"scale_column_{index}", ["    values = scale(values, factor)"] * 38
        if index == _DEFECT_INDEX:
            name, body = "compute_average", ["    values = sum(values) / len(values)", *[""] * 37]
        line_range = len(lines) + 1, len(lines) + _LINES_PER_FUNCTION
        methods.append(MethodSuggestion(_PATH, name, *line_range, 0, ()))
        lines += [f"def {name}(values):", *body, "    return values"]
    ranking = Localization("", 1, True, (FileSuggestion(_PATH, 1, ()),), tuple(methods), "complete")
    reports = normalize_report(_TITLE, ""), Report(_TITLE, "", [], [], [], [], [])
    code = CodeContext({_PATH: lines}, {}, {})
    prompt = build_prompt(*reports, ranking, code, endpoint.settings.prompt_tokens)

    start_time = time.monotonic()
    completion = endpoint.complete(prompt)
    reply, warning = parse_reply(completion.text, len(prompt.candidates)), ""
    if completion.prompt_tokens < _MIN_TOKEN_RATIO * prompt.token_count:
        warning = "It truncated the request. Raise its context size, or lower "
        warning += "LOCALIZER_LLM_PROMPT_TOKENS."
    elif not reply:
        hint = (
            "Raise LOCALIZER_LLM_REPLY_TOKENS" if completion.is_truncated else "Try a larger model"
        )
        warning = f"Its reply is invalid. {hint}."
    elif not reply.is_defect or reply.ranking[0].candidate != _DEFECT_INDEX + 1:
        warning = "It failed an easy example, so it may do harm. Try a larger model."
    return time.monotonic() - start_time, warning
