"""The bot's behaviour where GitLab differs from GitHub."""

from tests.behaviour.conftest import TITLE, VAGUE_TITLE, restrict_to_forge

pytestmark = restrict_to_forge("gitlab")


def test_a_planner_without_code_access_sees_no_code_names(harness):
    harness.forge.version = "18.6.0"
    harness.repository = harness.bot.install_repository("acme/private", harness.shop, public=False)
    answered_issue = harness.open_issue()
    assert "shop/text.py" in harness.get_visible_text(answered_issue)

    harness.advance_clock(hours=1)
    harness.run_maintenance()  # The next sweep no longer lists the issue as updated.
    harness.repository.roles["ann"] = "planner"
    harness.run_maintenance()
    issue = harness.open_issue()
    assert harness.list_bot_comments(answered_issue) == harness.list_bot_comments(issue) == []
    harness.post_comment(issue, "/localize", "maintainer")
    harness.set_labels(issue, "bug")
    assert "a Planner can read internal notes" in harness.get_visible_text(issue)
    assert "shop/" not in harness.get_visible_text(issue)

    harness.forge.version = "18.7.0"
    harness.post_comment(issue, "/localize", "maintainer")
    assert "shop/text.py" in harness.get_visible_text(issue)


def test_a_version_in_a_changed_title_keeps_the_answer_public(harness):
    issue = harness.open_issue()
    harness.edit_issue(issue, title=f"{TITLE} in shop@1.2.0")
    assert [comment.internal for comment in harness.list_bot_comments(issue)] == [False]


def test_a_missed_command_is_answered_after_a_reaction_but_not_after_an_edit(harness):
    issues = harness.open_issue(VAGUE_TITLE), harness.open_issue(VAGUE_TITLE)
    reacted, edited = map(harness.forge.post_comment, issues, ["/localize", "Hello"], strict=True)
    harness.advance_clock(minutes=1)
    harness.forge.add_reaction(reacted, "up")
    harness.forge.edit_comment_as(edited, "/localize")
    harness.forge.take_deliveries()
    harness.run_maintenance()
    assert [len(harness.list_bot_comments(issue)) for issue in issues] == [1, 0]
