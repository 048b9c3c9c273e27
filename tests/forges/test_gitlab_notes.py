"""GitLab notes: visibility, quick actions, authorship and reactions."""

import re
from datetime import timedelta

import pytest
import requests
from hypothesis import given
from hypothesis import strategies as st

from bot.forges.errors import ForgeError, GoneError
from bot.forges.gitlab.forge import escape_quick_actions
from bot.forges.interface import ForgeRole, User
from tests.support.fake_forge import make_error_responder
from tests.support.gitlab_case import serve_gitlab

ANSWER = "<!-- localizer -->\n<details>\n<summary>Old</summary>\n\n    // a/b\n\n</details>"
FRAGMENTS = ["/", "/close", "\r", "\n", " ", "\t", "\0", "\\", "`", "```", ">", "a", "\u2028"]


@pytest.fixture
def gitlab(repo):
    with serve_gitlab(repo) as gitlab:
        yield gitlab


@pytest.mark.parametrize(
    ("project_fields", "issue_fields", "is_public", "has_code_access"),
    [
        ({}, {}, True, True),
        ({}, {"confidential": True}, False, True),
        ({}, {"extra": {"mentioned_by": "commit"}}, True, True),
        ({}, {"extra": {"service_desk": "ann@example.com"}}, True, False),
        ({}, {"author": "support-bot"}, True, False),
        ({}, {"extra": {"participants": ["an*****@e*****.c**"]}}, True, False),
        ({"public": False}, {}, False, False),
        ({"extra": {"visibility": "internal"}}, {}, True, False),
        ({"extra": {"repository_access_level": "private"}}, {}, True, False),
        ({"extra": {"repository_access_level": ""}}, {}, True, False),
        ({"extra": {"issues_access_level": "private"}}, {}, False, True),
    ],
)
def test_issue_visibility(repo, project_fields, issue_fields, is_public, has_code_access):
    with serve_gitlab(repo, **project_fields) as gitlab, gitlab.open_project() as project:
        issue = project.fetch_issue(gitlab.open_issue(**issue_fields).number)
        assert (issue.is_public, issue.readers_have_code_access) == (is_public, has_code_access)
        assert not issue.author.is_bot
        assert list(project.list_updated_issues(issue.created_at)) == [issue]


@pytest.mark.parametrize("version", ["17.7.0", "19.2.0"])
def test_an_address_in_quoted_user_text_is_not_an_external_participant(repo, version):
    with serve_gitlab(repo, version) as gitlab, gitlab.open_project() as project:
        bodies = [
            "marked the checklist item **Ask **ann@example.com** first** as completed",
            "created branch [`1-pkg@1.2.0`](/compare/1-pkg@1.2.0) to address this issue",
            "started a discussion on [logo@2x.png](/designs/logo@2x.png#note_1)",
        ]
        issue = gitlab.open_issue(
            extra={"system_notes": [(body, gitlab.fake.now()) for body in bodies]}
        )
        for title in ("pkg@1.2.0 fails", "** </code> Mail to ann@example.com fails"):
            gitlab.fake.edit_issue(issue, title=title)
        assert project.fetch_issue(issue.number).readers_have_code_access
        for body in (
            "added ann@example.com",
            "an*****@e*****.c** and b*****@e*****.c** hinzugefügt",
        ):
            issue = gitlab.open_issue(extra={"system_notes": [(body, gitlab.fake.now())]})
            assert not project.fetch_issue(issue.number).readers_have_code_access


@pytest.mark.parametrize(("has_graphql", "expected_count"), [(True, 151), (False, 1)])
def test_a_reaction_is_not_an_edit(gitlab, has_graphql, expected_count):
    if not has_graphql:
        gitlab.fake.before["run_graphql"].append(make_error_responder(403, "403 Forbidden"))
    with gitlab.open_project() as project:
        gitlab.fake.time = gitlab.fake.now()
        issue = gitlab.open_issue()
        notes = [gitlab.fake.post_comment(issue, "/localize") for _ in range(153)]
        gitlab.fake.time += timedelta(minutes=1)
        for note in notes[1:]:
            gitlab.fake.add_reaction(note, "heart")
        comments = project.list_comments(issue.number)
        gitlab.fake.edit_comment_as(notes[-1], "/localize v2")
        gitlab.fake.delete_comment_as(notes[-2])
        assert project.select_unedited_comments(comments) == comments[:expected_count]


def test_code_restricted_during_a_job_is_detected(gitlab):
    with gitlab.open_project() as project:
        assert project.fetch_issue(gitlab.open_issue().number).readers_have_code_access
        gitlab.repository.extra["repository_access_level"] = "private"
        assert not project.fetch_issue(1).readers_have_code_access


@pytest.mark.parametrize(("version", "level"), [("14.10.5", 20), ("15.4.0", 20), ("19.2.0", 10)])
def test_an_internal_note_is_not_sent_if_it_could_be_published(repo, version, level):
    extra = {"levels": {"localizer-bot": level}}
    with serve_gitlab(repo, version, extra=extra) as gitlab, gitlab.open_project() as project:
        with pytest.raises(ForgeError, match="An internal note requires"):
            project.create_comment(gitlab.open_issue().number, ANSWER, internal=True)
        assert "create_comment" not in gitlab.fake.calls
        assert not project.create_comment(1, ANSWER, internal=False).is_internal


def test_an_internal_note_that_is_published_is_deleted(gitlab):
    issue = gitlab.open_issue()
    with gitlab.open_project() as project:
        assert project.create_comment(1, ANSWER, internal=True).is_internal
        gitlab.repository.extra["levels"] = {gitlab.fake.bot_login: 10}
        with pytest.raises(ForgeError, match="public"):
            project.create_comment(1, ANSWER, internal=True)
    assert [comment.internal for comment in issue.comments] == [True]


@given(st.lists(st.sampled_from(FRAGMENTS)).map("".join))
def test_escaping_affects_only_leading_slashes(text):
    escaped = escape_quick_actions(text)
    assert not re.search(r"(\A[\s\0]*|\n)/", escaped.replace("\r", ""))
    assert escaped.replace("\\", "") == text.replace("\r", "").replace("\\", "")
    assert escape_quick_actions(escaped) == escaped
    if "/" not in text:
        assert escaped == text.replace("\r", "")


def test_notes_run_no_quick_action_and_create_no_cross_reference(gitlab):
    issue = gitlab.open_issue()
    with gitlab.open_project() as project:
        text = f"{ANSWER}\n\n[#7]({project.build_issue_url(7)})"
        comment = project.create_comment(1, text, internal=False)
        assert comment.body == text
        assert project.edit_comment(1, comment.id, "a\n\r/cl\rose").body == "a\n\\/close"
        project.create_comment(1, " /CLOSE\n/confidential", internal=False)
    assert not (issue.closed_at or issue.confidential)


def test_the_fake_detects_quick_actions_and_cross_references(gitlab):
    issue, fake = gitlab.open_issue(), gitlab.fake
    requests.post(
        f"{fake.web_url}/api/v4/projects/{gitlab.repository.id}/issues/1/notes",
        json={"body": f"[#7]({fake.web_url}/acme/web/shop/-/issues/7?a=b)\n\r/CLOSE"},
        headers={"Private-Token": fake.token},
    )
    assert issue.closed_at
    assert fake.violations == ["A note ran /close", "A note created a cross-reference in #7"]
    fake.violations.clear()


def test_a_previous_tokens_note_is_own_but_not_editable(gitlab):
    fake, issue = gitlab.fake, gitlab.open_issue()
    fake.renew_token(gitlab.repository)
    previous = fake.post_comment(issue, ANSWER, fake.bot_login)
    fake.post_comment(issue, "The pipeline failed", fake.bot_login)
    fake.renew_token(gitlab.repository)
    human, outside_bot = (f"project_{gitlab.repository.id}_bot_{end}" for end in ("aa", "bb"))
    fake.bots |= {outside_bot, "project_1_bot_cc"}
    gitlab.repository.roles |= {human: "maintainer", "project_1_bot_cc": "maintainer"}
    for author in (human, outside_bot, "project_1_bot_cc", "reporter"):
        fake.post_comment(issue, ANSWER, author)
    with gitlab.open_project() as project:
        assert [comment.id for comment in project.list_comments(1) if comment.is_own] == [
            previous.id
        ]
        with pytest.raises(ForgeError) as raised:
            project.edit_comment(1, previous.id, "New")
    assert not isinstance(raised.value, GoneError)


def test_bots_are_detected_by_username(gitlab):
    bots = ["project_7_bot", "group_7_bot_0af", "alert-bot", "renovate[bot]", "localizer-bot"]
    issue = gitlab.open_issue()
    for author in [*bots, "support-bot", "abbot", "ghost"]:
        gitlab.fake.post_comment(issue, "Hello", author)
    with gitlab.open_project() as project:
        authors = [comment.author for comment in project.list_comments(1)]
    assert [author.is_bot for author in authors] == [True] * len(bots) + [False] * 3
    assert authors[-1].id == 0


def test_role_mapping(gitlab):
    roles = {
        0: ForgeRole.NON_MEMBER,
        5: ForgeRole.NON_MEMBER,
        10: ForgeRole.MEMBER,
        25: ForgeRole.MEMBER,
    }
    ann = User(gitlab.fake.user_ids["ann"], "ann", is_bot=False)
    with gitlab.open_project() as project:
        for level, role in {**roles, 30: ForgeRole.MAINTAINER, 50: ForgeRole.MAINTAINER}.items():
            gitlab.repository.extra["levels"] = {"ann": level}
            assert project.fetch_role(ann) == role
        gitlab.fake.blocked.add("ann")
        assert project.fetch_role(ann) == ForgeRole.NON_MEMBER


def test_a_short_page_of_notes_is_not_the_last(repo):
    with serve_gitlab(repo, extra={"levels": {"localizer-bot": 10}}) as gitlab:
        issue = gitlab.open_issue(extra={"mentioned_by": "commit"})
        for number in range(120):
            gitlab.fake.post_comment(issue, str(number), internal=number < 110)
        with gitlab.open_project() as project:
            assert [int(comment.body) for comment in project.list_comments(1)] == list(
                range(110, 120)
            )


def test_reactions(gitlab):
    comment = gitlab.fake.post_comment(gitlab.open_issue(), "/localize")
    for name in ("up", "thumbsdown_tone3", "heart"):
        gitlab.fake.add_reaction(comment, name)
    with gitlab.open_project() as project:
        project.acknowledge_comment(1, comment.id)
        project.acknowledge_comment(1, comment.id)
        assert [reaction.is_positive for reaction in project.list_reactions(1, comment.id)] == [
            True,
            False,
        ]
        with pytest.raises(GoneError):
            project.acknowledge_comment(1, 5)
    assert [reaction.name for reaction in comment.reactions].count("eyes") == 1
