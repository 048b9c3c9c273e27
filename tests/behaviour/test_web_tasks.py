"""The Post task, run without the pages."""

from uuid import uuid4

import pytest

from bot.store.tables import Feedback, Pause, Suggestion, WebTask
from bot.store.verdicts import record_verdict
from bot.tasks.web_tasks import run_web_task
from tests.behaviour.conftest import TWO_FILE_TITLE, restrict_to_forge
from tests.support.fake_forge import make_error_responder

pytestmark = restrict_to_forge("github")


@pytest.fixture
def suggestion(harness):
    """An unposted suggestion of two files, rejected as a whole, with the second one confirmed."""
    harness.commit_config("mode: shadow\nfiles: 2")
    harness.open_issue(TWO_FILE_TITLE)
    [row] = harness.list_rows(Suggestion)
    record_verdict(harness.database, row, 1, None, approves=False)
    record_verdict(harness.database, row, 1, row.files[1], approves=True)
    return row


def post_suggestion(harness, suggestion):
    """Request the preview, accept it, and return the answer of the second task."""

    def run_task(**request):
        fields = {"repository": suggestion.repository, "user_id": 1, "kind": "post"}
        task = WebTask(id=uuid4().hex, request={"suggestion": suggestion.id, **request}, **fields)
        run_web_task(harness.bot.bot, harness.database.save_row(task).id)
        return harness.database.get_row(WebTask, task.id).answer

    return run_task(digest=run_task()["preview"]["digest"])


def list_rejected_paths(harness):
    return [row.path for row in harness.list_rows(Feedback) if row.path and not row.approves]


@pytest.mark.parametrize("cause", ["paused", "403"])
def test_refused_post_stores_nothing(harness, suggestion, cause):
    if cause == "paused":
        harness.database.save_row(Pause())
    else:
        harness.forge.before["create_comment"].append(make_error_responder(403, "Forbidden"))
    assert cause in post_suggestion(harness, suggestion)["refusal"]
    assert list_rejected_paths(harness) == []
    assert harness.list_rows(Suggestion)[0].text == suggestion.text

    harness.database.delete_where(Pause)
    assert "done" in post_suggestion(harness, suggestion)
    assert list_rejected_paths(harness) == suggestion.files[:1]


def test_post_with_a_lost_response_keeps_its_rejections(harness, suggestion):
    harness.forge.after["create_comment"].append(make_error_responder(502))
    assert "refusal" in post_suggestion(harness, suggestion)
    assert list_rejected_paths(harness) == suggestion.files[:1]
