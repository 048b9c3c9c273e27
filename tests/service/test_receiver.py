import json
import re
import subprocess
import sys

import pytest
from dbos import DBOSClient

from bot.core.settings import read_settings
from bot.queue.durable import DurableQueue
from bot.service.receiver import create_receiver
from bot.store.schema import migrate_database
from tests.support.fake_forge import Delivery
from tests.support.github_webhooks import sign_delivery
from tests.support.inline_bot import connect_project

METRICS_TOKEN = "metrics/token+for=tests"


@pytest.fixture(params=[0, 1], ids=["github", "gitlab"])
def forge(request, forges, monkeypatch):
    for name, value in forges[request.param].get_environment().items():
        monkeypatch.setenv(name, value)
    return forges[request.param]


@pytest.fixture
def database(forge):
    return migrate_database(read_settings().database_url)


@pytest.fixture
def client(database):
    settings = read_settings()
    return create_receiver(
        settings, database, DurableQueue(settings.database_url), bool
    ).test_client()


@pytest.fixture
def delivery(forge, database, tmp_path):
    repository = forge.add_repository("acme/shop", tmp_path)
    connect_project(database, forge, repository)
    forge.open_issue(repository, "Private words", "More private words")
    return forge.take_deliveries()[-1]


def send_delivery(client, delivery):
    return client.post(delivery.path, headers=delivery.headers, data=delivery.body)


def list_stored_jobs():
    client = DBOSClient(system_database_url=read_settings().database_url)
    try:
        return client.list_workflows()
    finally:
        client.destroy()


def test_a_delivery_is_stored_once_and_without_issue_text(client, forge, delivery):
    status = {"github": 202, "gitlab": 200}[forge.name]
    assert [send_delivery(client, delivery).status_code for _ in range(2)] == [status] * 2
    [job] = list_stored_jobs()
    assert (job.name, job.status) == ("answer_issue", "ENQUEUED")
    assert job.input["args"][0]["repository_name"] == "acme/shop"
    assert "words" not in str(vars(job))


def test_an_unauthenticated_delivery_is_rejected(client, delivery):
    pattern = re.compile("signature|token", re.IGNORECASE)
    headers = {name: value for name, value in delivery.headers.items() if not pattern.search(name)}
    for invalid in (
        delivery._replace(headers=headers),
        delivery._replace(body=delivery.body + b" "),
    ):
        assert send_delivery(client, invalid).status_code == 401
    assert list_stored_jobs() == []


@pytest.mark.parametrize("forge", [0], indirect=True)
def test_other_requests_store_nothing(client, delivery):
    payload = json.loads(delivery.body)
    assert send_delivery(client, sign_delivery(payload, "ping")).json == {"status": "ignored"}
    assert send_delivery(client, sign_delivery(payload | {"installation": None})).status_code == 400
    assert send_delivery(client, sign_delivery(b"payload=%7B")).status_code == 400
    response = send_delivery(client, Delivery("/webhooks/gitlab", {}, b"{}"))
    assert (response.status_code, "LOCALIZER_GITLAB_" in response.text) == (404, True)
    assert list_stored_jobs() == []


@pytest.mark.parametrize("forge", [0], indirect=True)
def test_metrics_require_the_token(client, database, monkeypatch):
    for headers in ({}, {"Authorization": "Bearer "}):
        response = client.get("/metrics", headers=headers)
        assert (response.status_code, "LOCALIZER_METRICS_TOKEN" in response.text) == (404, True)

    monkeypatch.setenv("LOCALIZER_METRICS_TOKEN", METRICS_TOKEN)
    client = create_receiver(read_settings(), database, None, bool).test_client()
    assert client.get("/metrics").status_code == 401
    for value in ("Bearer ", "Bearer é", f"Bearer {METRICS_TOKEN}x", f"Basic {METRICS_TOKEN}"):
        response = client.get("/metrics", headers={"Authorization": value})
        assert (response.status_code, response.headers["WWW-Authenticate"]) == (401, "Bearer")
    response = client.get("/metrics", headers={"Authorization": f"Bearer {METRICS_TOKEN}"})
    assert "localizer_workers 0" in response.text


def test_the_receiver_never_imports_torch(delivery, monkeypatch):
    monkeypatch.setenv("LOCALIZER_METRICS_TOKEN", METRICS_TOKEN)
    script = f"""
import sys, bot.cli.main
from bot.service.server import DurableQueue, create_receiver, migrate_database, read_settings
settings = read_settings()
url = settings.database_url
client = create_receiver(settings, migrate_database(url), DurableQueue(url), bool).test_client()
response = client.post({delivery.path!r}, headers={delivery.headers!r}, data={delivery.body!r})
print(response.json["status"])
print(client.get("/metrics", headers={{"Authorization": "Bearer {METRICS_TOKEN}"}}).status_code)
print([name for name in ("torch", "transformers", "faiss", "numpy") if name in sys.modules])
"""
    output = subprocess.check_output([sys.executable, "-"], input=script, text=True)
    assert output.split() == ["queued", "200", "[]"]
