"""`/localize`, and maintainers' verdicts."""

import re
from dataclasses import replace

import pytest

from bot.store.tables import Feedback, Suggestion
from tests.behaviour.conftest import OTHER_TITLE, VAGUE_TITLE, restrict_to_forge
from tests.support.repos import SHOP, Repo

TRACE = """```
Traceback (most recent call last):
  File "shop/mail.py", line 3, in send_receipt
    connection.deliver(address, order.summary())
OSError: closed
```"""
TEXT, CART = "shop/text.py", "shop/cart.py"


def list_verdicts(harness):
    """Return (the suggestion's first file, path, approves) for each feedback row."""
    return [
        (row.suggestion.files[0], row.path, row.approves) for row in harness.list_rows(Feedback)
    ]


@pytest.mark.checked
def test_command_reads_the_thread_posts_a_reply_and_collapses_the_old_one(harness):
    issue = harness.open_issue(VAGUE_TITLE)
    command = harness.post_comment(issue, "/localize")
    assert [reaction.name for reaction in command.reactions] == ["eyes"]
    assert "no file to suggest" in harness.get_visible_text(issue)

    harness.post_comment(issue, TRACE)
    harness.post_comment(issue, "/localize", "member")
    old, new = harness.list_bot_comments(issue)
    assert "<details>" in old.body
    assert "1. [`shop/mail.py`]" in new.body
    assert issue.comments[-1] is new


def test_reply_is_edited_if_only_commands_follow_it(harness):
    issue = harness.open_issue(VAGUE_TITLE)
    harness.post_comment(issue, "/localize")
    harness.post_comment(issue, "/localize it is in `Cart.total_price`")
    [comment] = harness.list_bot_comments(issue)
    assert "1. [`shop/cart.py`]" in comment.body


def test_command_overrides_skip_reasons_and_reports_low_confidence(harness):
    harness.commit_config("threshold: 1")
    issue = harness.open_issue(labels=("question",), closed_at=harness.forge.time)
    harness.post_comment(issue, "/localize")
    assert "not sure" in harness.get_visible_text(issue)
    harness.set_labels(issue, "question", "docs")
    assert "shop/text.py" in harness.get_visible_text(issue)
    harness.set_labels(issue, "question", "security")
    assert harness.list_bot_comments(issue) == []


def test_command_accepts_only_published_refs(harness):
    harness.shop.git("tag", "v1.2.0")
    old = harness.shop.git("rev-parse", "HEAD")
    unpublished = harness.shop.commit({"shop/secret.py": "def slugify(): ...\n"})
    issue = harness.open_issue()
    harness.shop.git("reset", "--hard", old)  # A force-push.
    harness.shop.commit({"shop/new.py": "x = 1\n"})

    harness.post_comment(issue, "/localize v1.2.0 only there")
    assert f"/blob/{old}/shop/text.py" in harness.get_visible_text(issue)
    assert "(`v1.2.0` was asked for)" in harness.get_visible_text(issue)
    harness.post_comment(issue, "/localize v1.2.1")
    assert (
        "no branch, tag or commit `v1.2.1` here. Did you mean `v1.2.0`?"
        in harness.get_visible_text(issue)
    )
    assert f"/blob/{old}/shop/text.py" in harness.get_visible_text(issue)
    for ref in (unpublished, "--output=x", "main@{1}"):
        harness.post_comment(issue, f"/localize {ref}")
        assert "secret" not in harness.get_visible_text(issue)
        assert "v1.2.1" not in harness.get_visible_text(issue)


def test_unauthorized_and_quoted_commands_are_ignored(harness):
    issue = harness.open_issue(VAGUE_TITLE)
    ignored = [
        harness.post_comment(issue, "/localize", "non-member"),
        harness.post_comment(issue, "/localize", "other[bot]"),
        harness.post_comment(issue, "> /localize", "maintainer"),
        harness.post_comment(issue, "```\n/localize\n```", "maintainer"),
        harness.post_comment(issue, "Try /localize", "maintainer"),
    ]
    assert harness.list_bot_comments(issue) == []
    assert not any(comment.reactions for comment in ignored)
    harness.post_comment(
        issue, f"@{harness.forge.bot_login.removesuffix('[bot]')} localize", "member"
    )
    assert harness.list_bot_comments(issue)


@restrict_to_forge("github")
def test_pull_requests_are_ignored(harness):
    pull_request = harness.open_issue(extra={"pull_request": True})
    harness.post_comment(pull_request, "/localize", "maintainer")
    harness.run_maintenance()
    assert harness.list_bot_comments(pull_request) == []


def test_commands_are_rate_limited(harness):
    harness.bot.bot.limits = replace(harness.bot.bot.limits, commands_per_user=2)
    issue = harness.open_issue()
    commands = [harness.post_comment(issue, "/localize") for _ in range(3)]
    assert [len(command.reactions) for command in commands] == [1, 1, 0]
    assert "the last `/localize`" in harness.get_visible_text(issue)
    harness.advance_clock(hours=1)
    assert harness.post_comment(issue, "/localize").reactions


def test_reply_explains_an_unreadable_repository(harness, tmp_path):
    empty = harness.bot.install_repository("acme/empty", Repo(tmp_path / "empty"))
    oversized = harness.bot.install_repository("acme/huge", harness.shop, size=10**12)
    for repository, cause in ((empty, "Is it empty?"), (oversized, "over the size")):
        issue = harness.open_issue(repository=repository)
        assert harness.list_bot_comments(issue) == []
        harness.post_comment(issue, "/localize")
        assert cause in harness.get_visible_text(issue)
    assert "the limit of 5 GB" in harness.bot.errors[-1]


def test_quoted_answer_does_not_affect_the_ranking(harness):
    issue = harness.open_issue()
    quote = "\n".join(f"> {line}" for line in harness.get_visible_text(issue).splitlines()[2:])
    harness.post_comment(issue, quote, "member")
    harness.post_comment(issue, "/localize")
    first, second = harness.list_rows(Suggestion)
    assert second.result["files"] == first.result["files"]


def test_only_maintainer_verdicts_become_examples(harness):
    issue = harness.open_issue()
    for author in ("reporter", "member", "non-member"):
        assert not harness.post_comment(issue, "/localize reject shop/text.py", author).reactions
    command = harness.post_comment(
        issue, "/localize reject text.py\n/localize confirm mail.py", "maintainer"
    )
    assert command.reactions
    assert list_verdicts(harness) == [(TEXT, TEXT, False), (TEXT, "shop/mail.py", True)]
    [example] = harness.load_examples()
    assert (example.files, example.rejected) == (("shop/mail.py",), ("shop/text.py",))


def test_verdict_on_an_unknown_path_gets_a_notice(harness):
    harness.commit_config("files: 1")
    issue = harness.open_issue()
    text = "/localize confirm shop/txet.py shop/cart.py\n/localize reject shop/mail.py"
    harness.post_comment(issue, text, "maintainer")
    assert "`shop/txet.py` names no file in the repository" in harness.get_visible_text(issue)
    assert "`shop/mail.py` names no file that I suggested" in harness.get_visible_text(issue)
    assert list_verdicts(harness) == [(TEXT, CART, True)]


def test_feedback_applies_to_the_revision_visible_at_its_time(harness):
    issue = harness.open_issue()
    [comment] = harness.list_bot_comments(issue)
    harness.forge.add_reaction(comment, "down")
    for other in (("down", "reporter"), ("up", "member"), ("heart", "maintainer")):
        harness.forge.add_reaction(comment, *other)
    harness.forge.post_comment(issue, "/localize reject shop/text.py", "maintainer")
    delayed_deliveries = harness.forge.take_deliveries()
    harness.forge.before["list_comments"].append(lambda: harness.advance_clock(seconds=5))
    harness.edit_issue(issue, title=OTHER_TITLE)
    harness.bot.deliver_webhooks(delayed_deliveries)
    harness.run_pending_jobs()
    second = harness.forge.add_reaction(comment, "up")
    harness.run_nightly_jobs()
    assert set(list_verdicts(harness)) == {
        (TEXT, None, False),
        (TEXT, TEXT, False),
        (CART, None, True),
    }
    comment.reactions.remove(second)
    harness.run_nightly_jobs()
    assert {first_file for first_file, _, _ in list_verdicts(harness)} == {TEXT}


def test_refused_commands_do_not_read_the_thread_and_are_limited(harness):
    limits = {"commands_per_user": 2, "runs_per_repository": 2}
    harness.bot.bot.limits = replace(harness.bot.bot.limits, **limits)
    issue = harness.open_issue()

    def record_calls(author):
        harness.forge.calls.clear()
        harness.post_comment(issue, "/localize", author)
        return set(harness.forge.calls) & {"get_role", "list_comments"}

    assert [record_calls("non-member") for _ in range(3)] == [{"get_role"}, {"get_role"}, set()]
    assert ["list_comments" in record_calls("member") for _ in range(3)] == [True, True, False]


@restrict_to_forge("github")
def test_reactions_to_an_old_comment_are_read_when_the_issue_closes(harness):
    issue = harness.open_issue()
    harness.advance_clock(days=20)
    harness.forge.add_reaction(harness.list_bot_comments(issue)[0], "down")
    harness.forge.close_issue(issue)
    harness.run_pending_jobs()
    assert list_verdicts(harness) == [(TEXT, None, False)]


@restrict_to_forge("github")
def test_rejected_file_is_excluded_and_confirmed_file_ranks_first(harness):
    issue = harness.open_issue()
    harness.post_comment(issue, f"/localize reject {TEXT}", "maintainer")
    harness.edit_issue(issue, body=f"It is in {TEXT}")
    assert f"`{TEXT}`" not in harness.get_visible_text(issue)
    harness.post_comment(issue, "/localize")
    assert f"`{TEXT}`" not in harness.get_visible_text(issue)
    harness.post_comment(issue, "/localize confirm mail.py\n/localize", "maintainer")
    assert re.search(
        r"\n1\. \[`shop/mail.py`.*confirmed by a maintainer", harness.get_visible_text(issue)
    )
    assert f"`{TEXT}`" not in harness.get_visible_text(issue)
    assert f"1. [`{TEXT}`]" in harness.get_visible_text(harness.open_issue())


@restrict_to_forge("github")
def test_verdicts_follow_a_rename_and_may_name_an_unranked_file(harness):
    harness.shop.commit({"logo.png": "\0PNG"})
    harness.shop.git("tag", "v1.0")
    harness.shop.commit({TEXT: None, "shop/slugs.py": SHOP[TEXT]})
    issue = harness.open_issue()
    harness.post_comment(
        issue, "/localize reject slugs.py\n/localize confirm logo.png", "maintainer"
    )
    harness.post_comment(issue, "/localize v1.0")
    assert "1. [`logo.png`]" in harness.get_visible_text(issue)
    assert f"`{TEXT}`" not in harness.get_visible_text(issue)


@restrict_to_forge("gitlab")
def test_internal_confirmation_affects_only_internal_answers(harness):
    issue = harness.open_issue()
    harness.post_comment(issue, "/localize confirm mail.py\n/localize", "maintainer", internal=True)
    harness.post_comment(issue, "/localize")
    answers = {
        note.internal: note.body
        for note in harness.list_bot_comments(issue)
        if "\n1. " in note.body
    }
    assert "1. [`shop/mail.py`]" in answers[True]
    assert f"1. [`{TEXT}`]" in answers[False]


def test_help_lists_the_commands_and_keeps_the_answer(harness):
    issue = harness.open_issue()
    harness.post_comment(issue, "/localize help")
    text = harness.get_visible_text(issue)
    assert "`/localize GOOD..BAD`" in text and "1. [`shop/text.py`]" in text
    assert len(harness.list_rows(Suggestion)) == 1


def test_a_range_gives_suspect_commits(harness, shop):
    shop.git("tag", "v1.0")
    cause = shop.commit({TEXT: SHOP[TEXT].replace("lower()", "upper()")}, "Shout @everyone")
    issue = harness.open_issue()
    assert "caused it" not in harness.get_visible_text(issue)
    harness.post_comment(issue, "/localize v1.0..main")
    suspects = harness.get_visible_text(issue).partition("caused it")[2]
    assert f"[`{cause[:7]}`]" in suspects and "`Shout @everyone`" in suspects
    harness.post_comment(issue, "/localize v0.9..main")
    assert "no branch, tag or commit `v0.9`" in harness.get_visible_text(issue)
    harness.post_comment(issue, "/localize main..v1.0")
    assert "Name an older one" in harness.get_visible_text(issue)
