"""The Track record and Backtest pages, and the data of their plots."""

from collections.abc import Callable, Iterable, Sequence
from datetime import date, timedelta
from itertools import groupby
from typing import Any, NamedTuple

from flask import Response

from bot.store import page_queries
from bot.store.closed_issues import count_closed_issues, count_unscored_issues
from bot.tasks.backtest import BacktestReport, count_excluded_issues, load_backtest
from bot.web.app_factory import render_page
from bot.web.request_context import get_viewer, repository_routes
from bot.web.status import load_job_statuses
from localizer import HitCounts, count_by_threshold

_THRESHOLDS = [step / page_queries.BIN_COUNT for step in range(page_queries.BIN_COUNT)]
_MIN_TICK_DISTANCE = 1 / 3
_MIN_ISSUES_PER_POINT = 10


class PlotPoint(NamedTuple):
    x: float  # From 0 to 1.
    label: str
    counts: HitCounts


class Plot(NamedTuple):
    axis_name: str
    points: list[PlotPoint]
    ticks: list[tuple[float, str]]


class _Period(NamedTuple):
    name: str
    max_span_days: int  # Of a plot with one point per period.
    label_format: str
    get_start: Callable[[date], date]


_PERIODS = (
    _Period("Day", 21, "{0.day} {0:%b %Y}", lambda day: day),
    _Period("Week of", 140, "{0.day} {0:%b %Y}", lambda day: day - timedelta(day.weekday())),
    _Period("Month", 900, "{0:%b %Y}", lambda day: day.replace(day=1)),
    _Period("Quarter", 3000, "Q{1} {0:%Y}", lambda d: date(d.year, (d.month - 1) // 3 * 3 + 1, 1)),
    _Period("Year", date.max.toordinal(), "{0:%Y}", lambda day: date(day.year, 1, 1)),
)


@repository_routes.get("/record")
def show_track_record() -> Response:
    database, repository = get_viewer().database, get_viewer().repository
    daily_counts, no_fix_count = page_queries.load_daily_hit_counts(database, repository)
    threshold_counts = page_queries.load_threshold_hit_counts(database, repository, _THRESHOLDS)
    return render_page(
        "track_record",
        counts=HitCounts.sum(counts for _, counts in daily_counts),
        no_fix_count=no_fix_count,
        time_plot=daily_counts and build_time_plot(daily_counts),
        threshold_plot=_build_threshold_plot(threshold_counts),
        closed_count=count_closed_issues(database, repository.key),
        excluded_counts=count_unscored_issues(database, repository),
    )


@repository_routes.get("/backtest")
def show_backtest() -> Response:
    viewer = get_viewer()
    database, repository = viewer.database, viewer.repository
    backtest = load_backtest(database, repository)
    if viewer.purge_restricted_issues([int(case.id) for case in backtest.cases]):
        backtest = load_backtest(database, repository)
    return render_backtest(
        backtest,
        # Readers must not be pointed to reports that read as vulnerabilities.
        cases=[c for c in backtest.cases if viewer.can_read_confidential or not c.objection],
        job=load_job_statuses(viewer, "backtest")["backtest"],
        closed_count=count_closed_issues(database, repository.key),
        excluded_counts=count_excluded_issues(database, repository.key, backtest),
        error=None,
    )


def render_backtest(backtest: BacktestReport, **context: Any) -> Response:
    outcomes = ((0 if case.objection else case.confidence, case.is_hit) for case in backtest.cases)
    plot = _build_threshold_plot(count_by_threshold(outcomes, _THRESHOLDS))
    return render_page("backtest", backtest=backtest, threshold_plot=plot, **context)


def build_time_plot(daily_counts: Sequence[tuple[date, HitCounts]]) -> Plot:
    """Return one point per period. `daily_counts` must be sorted by date and not empty."""

    def group_counts(period: _Period) -> dict[date, HitCounts]:
        groups = groupby(daily_counts, lambda pair: period.get_start(pair[0]))
        return {start: HitCounts.sum(counts for _, counts in pairs) for start, pairs in groups}

    span_days = (daily_counts[-1][0] - daily_counts[0][0]).days
    period, *longer_periods = (period for period in _PERIODS if span_days <= period.max_span_days)
    groups = group_counts(period)
    scored_count = HitCounts.sum(groups.values()).scored
    for longer in longer_periods:  # A rate over a few issues is noise.
        if scored_count < _MIN_ISSUES_PER_POINT * len(groups) and len(group_counts(longer)) > 2:
            period, groups = longer, group_counts(longer)
    plot, first, span = Plot(period.name, [], []), min(groups), max(groups) - min(groups)
    for start, counts in groups.items():
        x = (start - first) / span if span else 0.5
        label = period.label_format.format(start, (start.month + 2) // 3)
        plot.points.append(PlotPoint(x, label, counts))
        if not plot.ticks or x - plot.ticks[-1][0] >= _MIN_TICK_DISTANCE:
            plot.ticks.append((x, label))
    return plot


def _build_threshold_plot(threshold_counts: Iterable[HitCounts]) -> Plot:
    pairs = zip(_THRESHOLDS, threshold_counts, strict=True)
    points = [PlotPoint(threshold, f"{threshold:.2f}", counts) for threshold, counts in pairs]
    return Plot("Threshold", points, [(step / 5, f"{step / 5:g}") for step in range(6)])
