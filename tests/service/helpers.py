"""Helpers for the tests that run real processes."""

import threading
from itertools import count

import requests

from tests.support.service import wait_until
from tests.support.tracker import to_past_issue

TITLE = "`slugify` leaves a trailing hyphen"
RECEIVER_COMMAND = ("serve", "--port", "0", "--no-worker")
METRICS_ENVIRONMENT = {"LOCALIZER_METRICS_TOKEN": "metrics-token-for-tests"}
FIX = {"shop/text.py": "def slugify(value):\n    return value\n"}
_counter = count()


class RequestBlocker:
    """Blocks the next request to a route. `responders` is `forge.before[route]` or `after`."""

    def __init__(self, responders):
        self._reached, self._released = threading.Event(), threading.Event()
        responders.append(self._block_request)

    def wait_for_request(self, service):
        wait_until(self._reached.is_set, service.read_log)

    def release(self):
        self._released.set()

    def _block_request(self):
        self._reached.set()
        self._released.wait()


def install_repository(service, forge, directory):
    return service.install_repository(forge, f"acme/shop-{next(_counter)}", directory)


def open_issue(service, forge, repository, title=TITLE, body=None, **fields):
    issue = forge.open_issue(repository, title, body, f"user{next(_counter)}", **fields)
    service.send_pending_webhooks(forge)
    return issue


def create_fixed_issues(forge, repository, rows):
    """Create a closed issue for each of `rows`, and discard the webhooks."""
    for past in map(to_past_issue, rows):
        issue = forge.open_issue(repository, past.title, past.body, created_at=past.created_at)
        forge.close_issue(issue, past.fix_commit)
        issue.closed_at = issue.updated_at = past.known_at
        issue.change = issue.change._replace(merged_at=past.known_at)
    forge.take_deliveries()


def list_visible_comments(forge, issue):
    return [c.body for c in forge.get_bot_comments(issue) if "<details>" not in c.body]


def is_answered(service, forge, issue, since=0):
    service.wait_for_outcome(issue, since)
    return ["shop/text.py" in body for body in list_visible_comments(forge, issue)] == [True]


def fetch_metrics(service):
    headers = {"Authorization": f"Bearer {service.environment['LOCALIZER_METRICS_TOKEN']}"}
    response = requests.get(f"{service.url}/metrics", headers=headers, timeout=60)
    lines = [line for line in response.text.splitlines() if line[0] != "#"]
    return {name: float(value) for name, value in (line.rsplit(" ", 1) for line in lines)}
