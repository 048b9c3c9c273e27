"""Checks the server version and the App's credentials, registration, installations and webhook."""

import re
import time
from collections.abc import Iterator, Mapping
from email.utils import mktime_tz, parsedate_tz

from bot.forges.errors import ForgeError
from bot.forges.github.app import (
    MANIFEST,
    PERMISSIONS,
    WEBHOOK_PATH,
    get_account_name,
    list_installations,
)
from bot.forges.github.client import BadCredentialsError, GitHubClient, Json
from bot.forges.interface import Diagnostic, check_server_version

# The oldest release that GitHub supports. Its schema has every field of `closed_issues.graphql`.
_MIN_ENTERPRISE_VERSION = (3, 20)
_MAX_CLOCK_SKEW_SECONDS = 60  # The App's JWT is backdated by this amount.
_PERMISSIONS_PAGE = "in the App's settings, under Permissions & events"
_KEY_HINT = (
    "Check that LOCALIZER_GITHUB_PRIVATE_KEY is a current key of the App LOCALIZER_GITHUB_APP_ID."
)
_NETWORK_HINT = "Check LOCALIZER_GITHUB_URL, the network and, for a private CA, REQUESTS_CA_BUNDLE."
_HINTS_BY_STATUS = {
    401: "Set LOCALIZER_GITHUB_WEBHOOK_SECRET and the App's webhook secret to the same value",
    404: f"Check that the webhook URL ends in {WEBHOOK_PATH} and points to this bot",
}


def check_app(client: GitHubClient) -> Iterator[Diagnostic]:
    """`client` must be authenticated as the App."""
    try:
        registration = client.send_request("GET", "/app")
    except BadCredentialsError:
        key_error = Diagnostic("error", f"GitHub rejects the App's key. {_KEY_HINT}")
        yield _check_clock(client.last_headers) or key_error
        return
    except ForgeError as error:
        yield Diagnostic("error", f"{error}. {_NETWORK_HINT}")
        return
    yield Diagnostic("ok", f"GitHub accepts the key of the App {registration['slug']}.")
    raw_version = client.last_headers.get("x-github-enterprise-version", "")
    if match := re.search(r"(\d+)\.(\d+)", raw_version):  # GitHub.com and GHE.com report no number.
        product, version = "GitHub Enterprise Server", (int(match[1]), int(match[2]))
        consequence = "learning from closed issues may fail"
        yield check_server_version(product, version, _MIN_ENTERPRISE_VERSION, consequence)
    yield _check_clock(client.last_headers) or Diagnostic("ok", "The clock matches GitHub's.")
    yield from _check_registration(registration)
    for subject, run_check in (
        ("installations", _check_installations),
        ("webhook", _check_webhook),
        ("deliveries", _check_deliveries),
    ):
        try:
            yield from run_check(client)
        except ForgeError as error:
            yield Diagnostic("warning", f"Cannot check the {subject}: {error}. Try again.")


def _check_clock(headers: Mapping[str, str]) -> Diagnostic | None:
    date = parsedate_tz(headers.get("date"))
    if date and (skew := abs(time.time() - mktime_tz(date))) > _MAX_CLOCK_SKEW_SECONDS:
        return Diagnostic("error", f"The clock differs from GitHub's by {skew:.0f} s. Enable NTP.")
    return None


def _check_registration(registration: Json) -> Iterator[Diagnostic]:
    if permissions := _format_missing_permissions(registration):
        yield Diagnostic("error", f"The App lacks {permissions}. Add that {_PERMISSIONS_PAGE}.")
    events = [name for name in MANIFEST["default_events"] if name not in registration["events"]]
    if events:
        yield Diagnostic(
            "error" if {"issues", "issue_comment"} & {*events} else "warning",
            f"The App is not subscribed to: {', '.join(events)}. Subscribe {_PERMISSIONS_PAGE}.",
        )
    if not (permissions or events):
        yield Diagnostic("ok", "The App has the required permissions and events.")


def _check_installations(client: GitHubClient) -> Iterator[Diagnostic]:
    installations = list_installations(client)
    if not installations:
        yield Diagnostic("warning", "The App has no installations. Install it from its settings.")
    for installation in installations:
        subject = f"The installation on {get_account_name(installation)}"
        url = installation["html_url"]
        if installation.get("suspended_at"):
            yield Diagnostic("warning", f"{subject} is suspended. Unsuspend it at {url}.")
        elif permissions := _format_missing_permissions(installation):
            yield Diagnostic("error", f"{subject} lacks {permissions}. Approve that at {url}.")
        else:
            yield Diagnostic("ok", f"{subject} is active.")


def _check_webhook(client: GitHubClient) -> Iterator[Diagnostic]:
    config = client.send_request("GET", "/app/hook/config")
    if not config.get("url", "").partition("?")[0].endswith(WEBHOOK_PATH):
        message = f"The webhook URL does not end in {WEBHOOK_PATH}. Set it in the App's settings."
        yield Diagnostic("warning", message)
    if not config.get("secret"):
        yield Diagnostic("error", f"The webhook has no secret. {_HINTS_BY_STATUS[401]}.")


def _check_deliveries(client: GitHubClient) -> Iterator[Diagnostic]:
    attempts = client.send_request("GET", "/app/hook/deliveries", per_page=100)  # Newest first.
    delivered_ids = {attempt["guid"] for attempt in attempts if 200 <= attempt["status_code"] < 300}
    failures = [attempt for attempt in attempts if attempt["guid"] not in delivered_ids]
    if not failures:
        yield Diagnostic("ok", f"None of the last {len(delivered_ids)} deliveries failed.")
        return
    latest, failed_count = failures[0], len({attempt["guid"] for attempt in failures})
    hint = _HINTS_BY_STATUS.get(latest["status_code"], "Check that GitHub can reach the bot")
    yield Diagnostic(
        "error" if latest is attempts[0] else "warning",
        f"{failed_count} of the last {failed_count + len(delivered_ids)} deliveries failed, "
        f"the latest at {latest['delivered_at']} ({latest['status']}). {hint}.",
    )


def _format_missing_permissions(app_or_installation: Json) -> str:
    return ", ".join(
        f"{name}: {level}"
        for name, level in PERMISSIONS.items()
        if app_or_installation["permissions"].get(name) not in (level, "write")
    )
