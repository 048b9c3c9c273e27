"""`backtest`: replays closed issues or fix commits. It writes nothing to a forge."""

import json
import sys
from argparse import Namespace
from contextlib import suppress
from dataclasses import asdict
from datetime import datetime

from rich.console import Console
from rich.table import Column, Table
from rich.text import Text

import localizer
from bot.cli.control import open_service_bot
from bot.context.bot import Bot, RepositoryContext
from bot.core.errors import JobSkipped, StartupError, TimeSliceExpired
from bot.core.markup import replace_unprintable
from bot.store.repositories import find_repository
from bot.store.tables import RepositoryRecord
from bot.tasks import backtest
from bot.tasks.backtest import BacktestCase, BacktestReport
from bot.tasks.collection import collect_closed_issues
from bot.tasks.llm import create_local_llm
from bot.tasks.maintenance import sync_repositories
from localizer import Progress, StderrProgress, quiet_model_libraries

_MAX_LISTED_PATHS = 3
_MAX_TITLE_LENGTH = 200
_REDIRECTED_WIDTH = 120


def run_backtest(arguments: Namespace) -> None:
    quiet_model_libraries()
    with StderrProgress() as progress:
        if arguments.repo:
            engine = localizer.Localizer(arguments.repo, progress=progress, llm=False)
            report = backtest.run_local_backtest(engine, create_local_llm(), arguments.last)
        else:
            report = _backtest_closed_issues(arguments.repository, arguments.last, progress)
    if arguments.json:
        counts = {"commented": report.counts.answered, "right": report.counts.correct}
        derived = {"summary": report.summary, **counts, "caveats": report.caveats}
        if comparison := report.llm_comparison:
            rates = {label: row._asdict() for label, row in comparison.rates.items()}
            derived["llm_comparison"] = asdict(comparison) | {"rates": rates}
        print(json.dumps(derived | asdict(report), default=datetime.isoformat))
    else:
        _print_report(report)


def _backtest_closed_issues(name: str, case_count: int, progress: Progress) -> BacktestReport:
    bot = open_service_bot(must_have_run=False, require_forge=True)
    try:
        with bot.open_repository(_find_or_sync_repository(bot, name).ref) as context:
            if context.config_skip_reason:
                raise JobSkipped(replace_unprintable(context.config_skip_reason.rstrip(".")))
            _collect_all_closed_issues(context)
            backtest.update_backtest(context, progress, case_count)
            return backtest.load_backtest(bot.database, context.repository, case_count)
    except JobSkipped as reason:
        raise StartupError(f"There is no backtest, as {reason}.") from None


def _find_or_sync_repository(bot: Bot, name: str) -> RepositoryRecord:
    """Sync with the forges if `name` is not stored, as before the service's first run."""
    with suppress(StartupError):
        return find_repository(bot.database, name)
    for host in bot.forges:
        sync_repositories(bot, host, (), 0)
    return find_repository(bot.database, name)


def _collect_all_closed_issues(context: RepositoryContext) -> None:
    while True:
        cursor = context.repository.collecting
        count_text = f": {cursor['read']:,} so far" if cursor else ""
        print(f"Reading closed issues{count_text}", file=sys.stderr)
        with suppress(TimeSliceExpired):
            return collect_closed_issues(context)


def _print_report(report: BacktestReport) -> None:
    console = Console(width=None if sys.stdout.isatty() else _REDIRECTED_WIDTH)

    def print_line(line: Text) -> None:
        line.rstrip()
        console.print(line)

    if report.cases:
        for line in console.render_lines(_build_table(report, console.encoding), pad=False):
            print_line(Text.assemble(*((part.text, part.style or "") for part in line)))
        console.print()
    console.print(Text(report.summary, "bold"), soft_wrap=True)
    if comparison := report.llm_comparison:
        table = Table("", "Cases", "Local", "Language model", "Change (95% interval)", box=None)
        for label, (total, before, after, low, high) in comparison.rates.items():
            change = f"{after - before:+.0%} ({low:+.0%}, {high:+.0%})"
            table.add_row(label, str(total), f"{before:.0%}", f"{after:.0%}", change)
        console.print(table)
        console.print(Text(comparison.summary), soft_wrap=True)
    for caveat in report.caveats:
        console.print(Text(f"- {caveat}", "dim"), soft_wrap=True)


def _build_table(report: BacktestReport, encoding: str) -> Table:
    """Cells are `Text`, in which rich parses no markup."""

    def sanitize_text(text: str) -> str:
        return replace_unprintable(text).encode(encoding, "replace").decode(encoding)

    id_heading = "Commit" if report.is_optimistic else "Issue"
    columns = [Column(name, no_wrap=True) for name in (id_heading, "Date", "Confidence", "Comment")]
    table = Table(*columns, Column("Case", overflow="fold"), box=None, pad_edge=False)
    for case in report.cases:
        cell = Text(sanitize_text(case.title[:_MAX_TITLE_LENGTH]))
        for detail in _list_details(case):
            cell.append(f"\n  {sanitize_text(detail)}", "dim")
        name = case.id[:7] if report.is_optimistic else f"#{case.id}"
        date = f"{case.reported_at:%Y-%m-%d}"
        table.add_row(Text(name), date, f"{case.confidence:.2f}", _format_outcome(case), cell)
    return table


def _format_outcome(case: BacktestCase) -> Text:
    if not case.would_comment:
        return Text("silent", "dim")
    return Text("right", "green") if case.is_hit else Text("wrong", "red")


def _list_details(case: BacktestCase) -> list[str]:
    if not case.would_comment:
        return [f"as {case.objection}"] if case.objection else []
    if case.is_hit:
        path = next(path for path in case.files if path in case.fixed)
        return [f"file {case.files.index(path) + 1}: {path}"]
    omitted_count = len(case.fixed) - _MAX_LISTED_PATHS
    suffix = f" and {omitted_count} more" if omitted_count > 0 else ""
    paths = ", ".join(case.fixed[:_MAX_LISTED_PATHS]) + suffix
    outcome = f"fixed in: {paths}" if case.fix_commit else "closed with no change"
    return [f"file 1: {case.files[0]}", outcome]
