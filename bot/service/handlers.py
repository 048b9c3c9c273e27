"""The handler of each job name."""

from functools import partial
from typing import Any

from bot.context.bot import Bot
from bot.core.memory import release_memory
from bot.forges.interface import IssueRef, RepositoryRef
from bot.queue.runner import JobHandler
from bot.tasks import auto_comments, commands, maintenance, nightly, retention, web_tasks

_MEMORY_INTENSIVE_JOBS = {"fetch_head", "embed_commit", "learn"}
_LIVE_JOBS = {"answer_issue", "obey_command", "run_errand"}


def create_handlers(bot: Bot) -> dict[str, JobHandler]:
    # Each job's function, and the type that its first stored argument is parsed into.
    table: dict[str, tuple[JobHandler, type | None]] = {
        "answer_issue": (auto_comments.answer_issue, IssueRef),
        "obey_command": (commands.handle_command, IssueRef),
        "run_errand": (web_tasks.run_web_task, None),
        "catch_up": (maintenance.schedule_maintenance, None),
        "sync_repositories": (maintenance.sync_repositories, None),
        "sweep_issues": (maintenance.scan_issues, RepositoryRef),
        "note_push": (maintenance.handle_push, RepositoryRef),
        "fetch_head": (maintenance.fetch_head, RepositoryRef),
        "embed_commit": (maintenance.embed_commit, None),
        "tidy_caches": (maintenance.clean_up_caches, None),
        "prune_examples": (retention.prune_examples, None),
        "start_night": (nightly.schedule_nightly_jobs, None),
        "learn": (nightly.run_nightly_job, RepositoryRef),
    }

    def run_handler(name: str, *arguments: Any) -> str | None:
        function, ref_type = table[name]
        if ref_type:
            arguments = ref_type(**arguments[0]), *arguments[1:]
        try:
            return function(bot, *arguments)
        finally:
            if name in _MEMORY_INTENSIVE_JOBS | _LIVE_JOBS:  # A collection would delay live jobs.
                release_memory(collect_garbage=name in _MEMORY_INTENSIVE_JOBS)

    return {name: partial(run_handler, name) for name in table}
