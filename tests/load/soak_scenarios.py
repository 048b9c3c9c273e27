"""Event sequences for the soak test. Each yields between steps, so that they can interleave."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from typing import Any

from tests.support.fake_forge import FakeForge, Issue, Repository

_BUG_TITLE = "`slugify` leaves a trailing hyphen"
_OTHER_BUG_TITLE = "`Cart.total_price` goes negative with a discount"
_VAGUE_TITLE = "Zzyzx qwfp"

Steps = Iterator[object]


@dataclass
class SoakCase:
    forge: FakeForge
    repository: Repository
    scenario: Callable[[SoakCase], Steps]
    author: str
    expected_comment_count: int = 1
    issue: Issue = field(init=False)

    @property
    def visible_comment_count(self) -> int:
        comments = self.forge.get_bot_comments(self.issue)
        return sum("<details>" not in comment.body for comment in comments)

    def open_issue(self, title: str = _BUG_TITLE, **fields: Any) -> None:
        self.issue = self.forge.open_issue(self.repository, title, author=self.author, **fields)


def open_bug(case: SoakCase) -> Steps:
    yield case.open_issue()


def edit_bug(case: SoakCase) -> Steps:
    yield case.open_issue()
    yield case.forge.edit_issue(case.issue, title=_OTHER_BUG_TITLE)


def clarify_vague_report(case: SoakCase) -> Steps:
    yield case.open_issue(_VAGUE_TITLE)
    yield case.forge.edit_issue(case.issue, title=_BUG_TITLE)


def send_command_after_discussion(case: SoakCase) -> Steps:
    yield case.open_issue()
    yield case.forge.post_comment(case.issue, "Same here.", "reader")
    yield case.forge.post_comment(case.issue, "/localize", case.author)


def send_command_on_vague_report(case: SoakCase) -> Steps:
    yield case.open_issue(_VAGUE_TITLE)
    yield case.forge.post_comment(case.issue, "/localize", case.author)


def relabel_question_as_bug(case: SoakCase) -> Steps:
    yield case.open_issue(labels=("question",))
    yield case.forge.set_labels(case.issue, "bug")


def open_vague_report(case: SoakCase) -> Steps:
    case.expected_comment_count = 0
    yield case.open_issue(_VAGUE_TITLE)


def open_question(case: SoakCase) -> Steps:
    case.expected_comment_count = 0
    yield case.open_issue(labels=("question",))


def open_as_bot(case: SoakCase) -> Steps:
    case.expected_comment_count, case.author = 0, "renovate[bot]"
    yield case.open_issue()


def add_security_label(case: SoakCase) -> Steps:
    case.expected_comment_count = 0
    yield case.open_issue()
    yield case.forge.set_labels(case.issue, "security")


SCENARIO_WEIGHTS = {  # In percent.
    open_bug: 45,
    edit_bug: 8,
    clarify_vague_report: 4,
    send_command_after_discussion: 8,
    send_command_on_vague_report: 4,
    relabel_question_as_bug: 4,
    open_vague_report: 10,
    open_question: 6,
    open_as_bot: 4,
    add_security_label: 7,
}
