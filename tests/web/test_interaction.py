"""Keys, clicks, expired forms, layout and accessibility, in Chromium against the inline bot."""

import pytest
from selenium.webdriver import ActionChains, Keys
from selenium.webdriver.support.select import Select
from sqlalchemy import delete

from bot.queue.durable import JobState
from bot.store.tables import Feedback, LoginSession, Suggestion, TrainingRun
from tests.behaviour.conftest import OTHER_TITLE, TITLE, TWO_FILE_TITLE, restrict_to_forge
from tests.support.git_http import serve_app
from tests.support.service import wait_until
from tests.web.conftest import WebHarness

pytestmark = restrict_to_forge("github")


@pytest.fixture
def web(harness, browser):
    """Sign a maintainer in, and run each web task before its request returns."""

    def handle_request(environ, respond):
        response = web.wsgi(environ, respond)
        if environ["REQUEST_METHOD"] == "POST":
            harness.run_pending_jobs()
        return response

    harness.commit_config("mode: shadow\nfiles: 2")
    with serve_app(handle_request) as url:
        web = WebHarness(harness, url)
        harness.forge.signed_in = "maintainer"
        browser.get(f"{url}/sign-in/github")
        browser.wait_for_text("acme/shop")
        yield web


def get_verdicts(harness):
    rows = harness.list_rows(Feedback)
    return {(row.suggestion.issue_number, row.path): row.approves for row in rows}


def test_shortcuts_apply_to_the_last_selected_file(web, harness, browser):
    harness.commit_config("mode: shadow\nfiles: 2\nignore_paths: mail.py")
    issue = harness.open_issue("`slugify` leaves a trailing hyphen in `add_item`")
    browser.get(web.url + web.get_url(issue))
    browser.navigate_by_keys("c")
    browser.press_keys("amail.p")
    wait_until(lambda: browser.list_attributes("#paths option", "value") == ["shop/mail.py"])
    browser.navigate_by_keys(Keys.ENTER)
    assert "mail.p names no file" in browser.get_text()
    assert browser.query_selector("#path").get_property("value") == "mail.p"
    browser.navigate_by_keys(f"{Keys.END}y{Keys.ENTER}")
    assert "shop/mail.py" in browser.query_selector(".selected").text
    browser.navigate_by_keys("u")
    assert "Undid the verdict on shop/mail.py" in browser.get_text()
    browser.press_keys("u")
    assert browser.list_attributes(".selected", "id") == []
    first_path = harness.list_rows(Suggestion)[0].files[0]
    assert get_verdicts(harness) == {(issue.number, first_path): True}

    browser.navigate_by_keys("jjx")
    browser.navigate_by_keys(f"anothing{Keys.ENTER}")
    assert browser.list_attributes(".selected", "id") == ["file-2"]
    browser.navigate_by_keys(f"{Keys.ESCAPE}p")
    assert browser.list_attributes("#preview .description > .path", "innerText") == [first_path]
    assert harness.list_bot_comments(issue) == []
    browser.navigate_by_keys(Keys.ENTER)
    assert "It is posted" in browser.get_text()


def test_slow_double_click_submits_one_verdict_that_can_be_undone(web, harness, browser):
    _, second, third = harness.open_issue(OTHER_TITLE), harness.open_issue(), harness.open_issue()
    browser.get(web.url + web.get_url(third))
    browser.navigate_by_keys("y")  # The next pages have a notice, and so the same layout.
    with browser.wait_for_navigation():
        ActionChains(browser, 0).click(browser.query_selector("[data-key=n]")).perform()
    # Freezes the page's clock, so that a slow machine stays within the interval.
    browser.execute_script("performance.now = () => 0")
    ActionChains(browser, 0).click().perform()
    assert browser.list_attributes("[data-key=n]:hover, .submitting", "value") == ["reject"]
    assert get_verdicts(harness) == {(third.number, None): True, (second.number, None): False}
    browser.navigate_by_keys("z")
    assert browser.current_url.endswith(web.get_url(second))
    assert get_verdicts(harness) == {(third.number, None): True}


def test_form_input_is_preserved_across_errors(web, harness, browser):
    browser.get(web.url + web.get_url(issue := harness.open_issue(TWO_FILE_TITLE)))
    browser.execute_script("for (const i of document.getElementsByName('csrf_token')) i.value = 0")
    browser.navigate_by_keys("c")
    harness.forge.before["get_role"].append(harness.forge.make_rate_limit_responder(60))
    browser.navigate_by_keys("jx")
    assert "The forge is unavailable" in browser.get_text()
    browser.navigate_by_click("#pending-form button")
    assert list(get_verdicts(harness).values()) == [True, False]

    browser.get(f"{web.url}{web.root}/try")
    browser.execute_script("document.querySelector('textarea').value = 'a report\\n'.repeat(8000)")
    browser.query_selector("main .primary").click()
    assert "65,536" in browser.query_selector("textarea").get_property("validationMessage")
    browser.query_selector("textarea").send_keys(
        Keys.CONTROL, "a", Keys.NULL, f'{issue.title}\n"é"'
    )
    harness.database.execute(delete(LoginSession))
    browser.navigate_by_click("main .primary")
    assert browser.list_serious_violations() == []
    browser.navigate_by_click("#sign-in")
    browser.execute_script("document.querySelector('main .primary').click()")
    browser.wait_for_text("def send_receipt(address, order)")
    assert browser.query_selector("textarea").get_property("value").strip() == '"é"'

    browser.delete_all_cookies()  # As signing out in another tab does.
    browser.navigate_by_click(".account button")
    assert "Sign in with GitHub" in browser.get_text()
    assert browser.list_serious_violations() == []


def test_queue_keeps_its_position_and_applies_a_filter_on_change(
    web, harness, browser, monkeypatch
):
    monkeypatch.setattr("bot.web.review._PAGE_SIZE", 2)
    for _ in range(4):
        harness.open_issue()
    browser.get(web.url + web.root)
    browser.navigate_by_keys("l")
    second_page = browser.list_attributes("[data-item]", "id")
    browser.navigate_by_keys(f"jj{Keys.ENTER}")
    browser.navigate_by_keys("q")
    assert browser.list_attributes("[data-item]", "id") == second_page
    assert browser.list_attributes(".selected", "id") == second_page[1:]
    with browser.wait_for_navigation():
        Select(browser.query_selector("#posting")).select_by_value("posted")
    assert "Nothing matches" in browser.get_text()


def test_every_page_is_accessible_and_fits_a_mobile_viewport(web, harness, browser):
    harness.advance_clock(minutes=1)
    fixed = harness.open_issue(OTHER_TITLE)
    fix_commit = harness.shop.commit({"shop/cart.py": "x = 1"}, date=harness.forge.time.isoformat())
    harness.forge.close_issue(fixed, fix_commit)
    harness.run_nightly_jobs()
    scores = {"scores": {"MAP": [0.5, 0.6]}, "trained_on": 90, "tested_on": 50, "bundle": b"x"}
    key = harness.repository_row.key
    harness.database.save_row(
        TrainingRun(repository=key, promoted=True, reason="Better.", **scores)
    )
    web.job_states["learn"] = JobState(is_queued=True)
    url = web.get_url(harness.open_issue(TITLE, "A long report.\n" * 200))

    def check_page():
        browser.execute_script("for (const d of document.querySelectorAll('details')) d.open = 1")
        assert browser.list_serious_violations() == [], browser.current_url
        browser.set_viewport(320, 640)
        browser.set_color_scheme("dark")
        assert browser.list_serious_violations() == [], browser.current_url
        assert browser.list_overflowing_elements() == [], browser.current_url
        browser.set_color_scheme("light")
        browser.set_viewport(1280, 600)

    paths = "?state=all", "record", "backtest", "models", "status?issue=2", "try", "suggestions/9"
    for path in ("/", *(f"{web.root}/{name}" for name in paths), web.get_url(fixed), url):
        browser.get(web.url + path)
        check_page()
    browser.execute_script("scrollTo(0, document.body.scrollHeight)")
    assert browser.execute_script("return scrollY") > 200
    assert browser.execute_script("return report.getBoundingClientRect().top") > -100
    for keys in ("p", Keys.ENTER, "y"):
        browser.navigate_by_keys(keys)
        check_page()
    browser.get(f"{web.url}{web.root}/try")
    with browser.wait_for_navigation():
        browser.query_selector("[name=title]").send_keys(TITLE, Keys.ENTER)
    check_page()
