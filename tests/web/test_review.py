"""The queue, verdicts, and web tasks."""

import random
import re

from bot.store.review_queue import parse_search_terms
from bot.store.tables import Pause, Suggestion
from tests.behaviour.conftest import (
    OTHER_TITLE,
    TITLE,
    TWO_FILE_TITLE,
    VAGUE_TITLE,
    restrict_to_forge,
)
from tests.support.web_client import extract_text

XSS_PAYLOAD = '</textarea><script>alert(1)</script><img src=x onerror="alert(1)">{{7*7}}'


def load_training_issue(harness):
    return next(iter(harness.load_examples()), None)


def parse_issue_numbers(response):
    return [int(number) for number in re.findall(r'<div class="muted">#(\d+)', response.text)]


@restrict_to_forge("github")
def test_verdicts_reach_the_training_data_and_can_be_undone(web, harness):
    harness.commit_config("files: 1")
    url, client = web.get_url(harness.open_issue()), web.create_client("maintainer")
    assert "def slugify(" in client.get_text(url)
    client.post(f"{url}/verdict", verdict="confirm")
    assert load_training_issue(harness).approved == ("shop/text.py",)
    client.post(f"{url}/verdict", verdict="undo")
    assert load_training_issue(harness) is None

    client.post(f"{url}/verdict", verdict="confirm", file=1)
    client.post(f"{url}/verdict", verdict="reject", file=1)
    assert "Confirmed shop/cart.py" in extract_text(
        web.run_task(client, f"{url}/files", path=" `./shop/cart.py:12` ")
    )
    assert (load_training_issue(harness).files, load_training_issue(harness).rejected) == (
        ("shop/cart.py",),
        ("shop/text.py",),
    )
    assert "names no file" in extract_text(web.run_task(client, f"{url}/files", path="nothing.py"))
    for form in ({"verdict": "maybe"}, *({"verdict": "reject", "file": f} for f in ("99", "x"))):
        assert client.post(f"{url}/verdict", **form).status_code == 400


@restrict_to_forge("github")
def test_unranked_file_can_be_added_and_removed(web, harness):
    harness.commit_config("ignore_paths: shop/mail.py")
    url, client = web.get_url(harness.open_issue()), web.create_client("maintainer")
    response = web.run_task(client, f"{url}/files", path="mail.py")
    assert load_training_issue(harness).files == ("shop/mail.py",)
    [file] = re.findall(r'name="file" value="(-\d+)"', response.text)
    client.post(f"{url}/verdict", verdict="undo", file=file)
    assert load_training_issue(harness) is None


def test_withheld_suggestion_is_posted_once_unless_paused_or_outdated(web, harness):
    harness.commit_config("mode: shadow")
    issue, edited, client = (
        harness.open_issue(),
        harness.open_issue(OTHER_TITLE),
        web.create_client("maintainer"),
    )
    assert "Silent, as the mode is shadow" in client.get_text(web.get_url(issue))
    pause = harness.database.save_row(Pause())
    assert "the bot is paused" in extract_text(web.post_suggestion(client, web.get_url(issue)))
    harness.database.delete_rows([pause])
    for _ in range(2):
        assert "It is posted" in extract_text(web.post_suggestion(client, web.get_url(issue)))
    assert "shop/text.py" in harness.get_visible_text(issue)
    assert len(harness.list_bot_comments(issue)) == 1

    outdated = web.get_url(edited)
    harness.edit_issue(edited, body="It is something else.")
    assert "the report has changed" in extract_text(web.run_task(client, f"{outdated}/post"))
    assert harness.list_bot_comments(edited) == []


@restrict_to_forge("github")
def test_posting_applies_verdicts_and_requires_a_valid_configuration(web, harness):
    harness.commit_config("mode: shadow\nfiles: 1")
    issue, maintainer = harness.open_issue(), web.create_client("maintainer")
    url = web.get_url(issue)
    maintainer.post(f"{url}/verdict", verdict="reject", file=1)
    assert "all its files were rejected" in extract_text(web.run_task(maintainer, f"{url}/post"))
    web.run_task(maintainer, f"{url}/files", path="mail.py")
    harness.commit_config("mode: shadwo")
    for path in (f"{url}/post", f"{web.root}/try"):
        assert "configuration is broken" in extract_text(
            web.run_task(maintainer, path, title=TITLE)
        )
    harness.commit_config("mode: shadow")
    web.post_suggestion(maintainer, url)
    assert re.findall(r"\n\d\. \[`(.*?)`", harness.get_visible_text(issue)) == ["shop/mail.py"]


@restrict_to_forge("github")
def test_queue_filters_search_and_pagination(web, harness, monkeypatch):
    monkeypatch.setattr("bot.web.review._PAGE_SIZE", 2)
    fixed, reviewed, vague = (
        harness.open_issue(),
        harness.open_issue(OTHER_TITLE),
        harness.open_issue(f"{VAGUE_TITLE} 100%"),
    )
    unreviewed, client = harness.open_issue(), web.create_client("maintainer")
    assert client.post(f"{web.get_url(reviewed)}/verdict", verdict="reject").location == (
        web.get_url(fixed)
    )
    harness.forge.close_issue(fixed, harness.shop.commit({"shop/text.py": "", "shop/mail.py": ""}))
    harness.run_nightly_jobs()

    def query_queue(**query):
        return parse_issue_numbers(client.get(web.root, **query))

    assert query_queue() == [unreviewed.number, vague.number]
    assert query_queue(state="reviewed") == [reviewed.number]
    assert (query_queue(state="right"), query_queue(state="wrong")) == ([fixed.number], [])
    assert (
        query_queue(posting="withheld")
        == query_queue(q="%")
        == query_queue(q="ZZYZX")
        == [vague.number]
    )
    assert query_queue(state="all", q=f"#{reviewed.number}") == [reviewed.number]
    assert query_queue(state="all", q="hyphen shop/text.py") == [unreviewed.number, fixed.number]
    assert query_queue(q="\0'\" or 1", before="9" * 30, state="x") == []

    def follow_link(response, relation):
        link = re.search(f'rel="{relation}"[^>]*href="([^"]+)', response.text)
        return link and client.get(link[1].replace("&amp;", "&"))

    second_page = follow_link(client.get(web.root, state="all"), "next")
    assert (parse_issue_numbers(second_page), follow_link(second_page, "next")) == (
        [reviewed.number, fixed.number],
        None,
    )
    first_page = follow_link(second_page, "prev")
    assert (parse_issue_numbers(first_page), follow_link(first_page, "prev")) == (
        query_queue(state="all"),
        None,
    )

    text = client.get_text(web.get_url(fixed))
    assert re.search(r"The real fix.*shop/text.pyRanked 1.*Suggestion.*In the fix", text)


@restrict_to_forge("github")
def test_reports_paths_and_code_are_escaped(web, harness):
    name = "shop/<img src=x onerror=alert(1)>\udcff.py"
    harness.shop.commit({name: f"def frobnicate():\n    return '''{XSS_PAYLOAD}'''\n"})
    issue = harness.open_issue(f"`frobnicate` {XSS_PAYLOAD}", f"{XSS_PAYLOAD} \0")
    client = web.create_client("maintainer")
    url = web.get_url(issue)
    try_response = web.run_task(client, f"{web.root}/try", title=issue.title, body=XSS_PAYLOAD)
    error_response = web.run_task(client, f"{url}/files", path=XSS_PAYLOAD)
    responses = [client.get(web.root), client.get(web.root, q=XSS_PAYLOAD), client.get(url)]
    for response in (*responses, try_response, error_response):
        assert response.status_code == 200
        assert "&lt;script&gt;" in response.text
        assert not re.search(r"<img src=x|<script>", response.text)
    assert f"return '''{XSS_PAYLOAD}'''" in client.get_text(url)


@restrict_to_forge("github")
def test_try_page_stores_no_suggestion_and_is_rate_limited(web, harness):
    harness.shop.git("tag", "v1.0")
    harness.shop.commit({"shop/text.py": "def other():\n    pass\n"})
    client, url = web.create_client("non-member"), f"{web.root}/try"
    task_url = client.post(url, title=TITLE).location
    assert "No worker is running" in client.get_text(task_url)
    assert web.create_client("maintainer").get(task_url).status_code == 404

    text = extract_text(web.run_task(client, url, body=f"\r\n{TITLE}\r\nAlways.", ref="v1.0 "))
    assert "v1.0 was asked for" in text
    assert "def slugify(" in text
    assert "Did you mean v1.0?" in extract_text(web.run_task(client, url, title=TITLE, ref="v1.1"))
    template = f"<!--\r\nIs it about `send_receipt`?\r\n-->\r\n{TITLE}"
    assert "defines send_receipt" not in extract_text(web.run_task(client, url, body=template))
    assert "empty" in extract_text(web.run_task(client, url, body=" "))
    for size in (70_000, 2_000_000):
        assert "65,536 characters" in extract_text(client.post(url, body="x" * size))
    assert "x" * 70_000 in client.post(url, body="x" * 70_000).text
    assert harness.list_rows(Suggestion) == []
    statuses = [client.post(url, title=TITLE).status_code for _ in range(6)]
    assert statuses == [303] * 5 + [429]


@restrict_to_forge("github")
def test_stale_page_cannot_submit_a_verdict_on_a_newer_suggestion(web, harness):
    deleted, maintainer = harness.open_issue(), web.create_client("maintainer")
    stale_urls = [web.get_url(deleted)]
    harness.forge.delete_issue(deleted)
    harness.run_pending_jobs()
    harness.commit_config("threshold: 1")
    withheld = harness.open_issue(OTHER_TITLE)
    stale_urls.append(web.get_url(withheld))
    harness.commit_config("threshold: 0\nignore_paths: cart.py")
    harness.set_labels(withheld, "bug")  # Ranks the same report again, with another first file.
    assert len(harness.list_rows(Suggestion)) == 1
    for url in stale_urls:
        assert maintainer.post(f"{url}/verdict", verdict="reject", file=1).status_code == 404


@restrict_to_forge("github")
def test_only_the_previewed_comment_is_posted(web, harness):
    harness.commit_config("mode: shadow\nfiles: 2")
    issue, maintainer = harness.open_issue(TWO_FILE_TITLE), web.create_client("maintainer")
    url = web.get_url(issue)
    preview = web.run_task(maintainer, f"{url}/post").text
    digest = re.search(r'name="digest" value="(\w+)"', preview)[1]
    maintainer.post(f"{url}/verdict", verdict="reject")
    maintainer.post(f"{url}/verdict", verdict="confirm", file=2)
    assert "has changed since" in extract_text(
        web.run_task(maintainer, f"{url}/post", digest=digest)
    )
    assert harness.list_bot_comments(issue) == []
    web.post_suggestion(maintainer, url)
    rejected, *expected = harness.list_rows(Suggestion)[0].files
    assert re.findall(r"\n\d\. \[`(.*?)`", harness.get_visible_text(issue)) == expected
    harness.advance_clock(seconds=1)
    harness.forge.add_reaction(harness.list_bot_comments(issue)[0], "up")
    harness.run_nightly_jobs()
    assert (load_training_issue(harness).approved, load_training_issue(harness).rejected) == (
        tuple(expected),
        (rejected,),
    )


def test_a_file_can_be_given_as_its_url_or_with_a_leading_slash(web, harness):
    harness.shop.commit({"shop/é b.py": "x = 1", "docs/shop/text.py": "x = 2"})
    harness.shop.git("branch", "release/1.0")
    url, maintainer = web.get_url(harness.open_issue()), web.create_client("maintainer")
    urls = web.bot.get_forge(harness.forge.get_settings().host).create_url_builder("acme/shop")
    cases = {
        "/shop/text.py": "shop/text.py",
        "shop\\mail.py": "shop/mail.py",
        urls.build_file_url("release/1.0", "shop/é b.py", (1, 2)): "shop/é b.py",
        urls.build_file_url("HEAD", "docs/shop/text.py") + "?plain=1": "docs/shop/text.py",
        urls.build_file_url("HEAD", "absent/shop/text.py"): None,
        urls.build_file_url("HEAD", "shop/text.py").replace("acme", "other"): None,
    }
    for raw_path, expected in cases.items():
        response = web.run_task(maintainer, f"{url}/files", path=raw_path)
        assert (f"Confirmed {expected}." if expected else "names no file") in extract_text(response)
        assert (f'value="{raw_path}"' in response.text) == (not expected)
    assert maintainer.get(f"{web.root}/paths", q="TEXT").json[:2] == [
        "shop/text.py",
        "docs/shop/text.py",
    ]


@restrict_to_forge("github")
def test_search_folds_case_in_any_script_and_matches_only_text(web, harness):
    harness.shop.commit({"shop/Корзина.py": "def frobnicate():\n    pass\n"})
    harness.commit_config("files: 2")
    titles = f"Ошибка: {TITLE}", "`frobnicate` fails, at the cafe\u0301", "A hyphen is trailing"
    russian, french, other = (harness.open_issue(title).number for title in titles)
    maintainer = web.create_client("maintainer")
    cases = {
        "ошибка": [russian],
        "КОРЗИНА.PY fails": [french],
        "CAFÉ": [french],
        "trailing hyphen": [other, russian],
        '"trailing  hyphen"': [russian],
        "“hyphen is": [other],
        ",": [french],
        "u043": [],
        "[": [],
    }
    assert {q: parse_issue_numbers(maintainer.get(web.root, q=q)) for q in cases} == cases


def test_search_terms_keep_every_word_in_order():
    rng = random.Random(0)
    for _ in range(500):
        search = "".join(rng.choices('ab" “”', k=rng.randint(0, 11)))
        terms = parse_search_terms(search)
        assert all(term and term == term.strip() for term in terms)
        assert re.findall("[ab]+", " ".join(terms)) == re.findall("[ab]+", search)
