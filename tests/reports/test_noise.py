import pytest

from localizer import ReportError
from localizer.core.settings import MAX_REPORT_CHARACTERS
from localizer.report.parser import normalize_report, parse_report
from localizer.report.templates import Templates
from tests.reports.project import get_top_location
from tests.support.repos import SHOP

SYMPTOM = "The joined words keep a hyphen."
# Each would match shop/mail.py if it were not removed.
NOISE = {
    "comment": "<!-- Did send_receipt deliver?\n\nAsk on SMTP first. -->",
    "inline comment": "Hello <!-- send_receipt over SMTP --> team",
    "no response": "### Additional context\n\n_No response_",
    "checklist": "- [x] I searched for SMTP receipt issues\n- [ ] Deliver a receipt to my address",
    "image": "![send_receipt smtp](https://img.example/shop/mail.py.png)",
    "HTML image": '<img width="80" alt="send_receipt smtp" src="https://img.example/mail">',
    "issue link": "https://github.com/smtp/send_receipt/issues/12",
    "pip freeze": "```\nsmtp==1.2\nsend_receipt==0.3.1\n```",
    "conda list": "    smtp     1.2.0   py311_0  conda-forge\n    deliver  2.0.1   h1234",
    "npm ls": "```\n├── @mail/smtp@1.2.3\n└─┬ receipt@4.0.0\n```",
    "version struct": 'version.Info{Receipt:"v1.18.3", send_receipt:"smtp", Deliver:"clean"}',
    "truncated version struct": 'version.Info{Receipt:"v1.18.3", send_receipt:"smtp", Del',
    "environment": "OS: MailOS 12\nReceipt mode: smtp\nPython version: 3.11\nsend_receipt: on\n"
    "Deliver: 1.2.3\nconnection: 4.5.6",
}
MARKDOWN_TEMPLATE = """---
name: Bug
title: "[Receipt] "
---
**Does `send_receipt` deliver over SMTP?**
See [the mail guide](https://example.com/mail).
* Receipt address (e.g. from shop/mail.py):
"""
FORM = """name: Bug
title: "[Receipt] "
body:
  - type: textarea
    attributes:
      label: Does `send_receipt` deliver over SMTP?
      value: |
        See [the mail guide](https://example.com/mail).
        * Receipt address (e.g. from shop/mail.py):
  - type: dropdown
    attributes: {label: Area, options: [The joined words keep a hyphen.]}
"""


def parse_text(body, title="Title"):
    return parse_report(normalize_report(title, body), Templates())


@pytest.mark.parametrize("kind", NOISE)
def test_noise_does_not_change_the_result(localizer, shop, kind):
    locate = localizer(shop).locate
    result = locate("Odd ending", f"{NOISE[kind]}\n\n{SYMPTOM}\n\n{NOISE[kind]}")
    assert get_top_location(result) == "shop/text.py:4"
    assert result == locate("Odd ending", SYMPTOM)


@pytest.mark.parametrize(
    ("path", "template"),
    [
        (".github/ISSUE_TEMPLATE/bug.md", MARKDOWN_TEMPLATE),
        (".gitlab/issue_templates/Bug.md", MARKDOWN_TEMPLATE),
        ("docs/issue_template.txt", "\ufeff" + MARKDOWN_TEMPLATE.replace("\n", "\r\n")),
        (".github/ISSUE_TEMPLATE/bug.yml", FORM),
    ],
)
def test_issue_template_text_is_removed(localizer, repo, path, template):
    repo.commit({**SHOP, path: template, ".github/ISSUE_TEMPLATE/broken.yml": "body: [}"})
    body = (
        "### Does `send_receipt` deliver over SMTP?\n\n"
        "See [the mail guide](https://example.com/mail).\n"
        f"* Receipt address (e.g. from shop/mail.py):{SYMPTOM}"
    )
    result = localizer(repo).locate("[Receipt] Odd ending", body)
    assert get_top_location(result) == "shop/text.py:4"
    assert result == localizer(repo).locate("Odd ending", SYMPTOM)


def test_repeated_log_line_counts_once(localizer, shop):
    lines = [f"10:{n:02} WARN connection {n * 7919:x}1 is slow to deliver" for n in range(60)]
    locate = localizer(shop).locate
    assert locate(SYMPTOM, "\n".join(lines)) == locate(SYMPTOM, lines[0])


@pytest.mark.parametrize(
    "content",
    [
        "```html\n<!-- shown() -->\n```",
        "`<!-- shown() -->`",
        "<!-- never closed\nshown()",
        "- [ ] Make `shown` faster",
        "```\n- [x] shown\n```",
        "<details><summary>Log</summary>\nList<shown>\n</details>",
        "OS: Linux\nPython version: 3.11\nKeyError: shown",
        "retries: 3\ntimeout: 1.5\nshown: true\nimage: app:1.2.3\nport: 80\nname: web",
        "Unsupported platform: shown",
        "https://docs.example/api/tools.html#tools.shown",
    ],
)
def test_content_that_resembles_noise_is_kept(content):
    assert "shown" in parse_text(content).body


def test_heading_words_are_kept_in_a_sentence():
    assert parse_text("## Log output\nThe log output is wrong").body == "The log output is wrong"


@pytest.mark.parametrize(
    "report",
    [("thanks!", ""), ("Help", "It doesn't work, please fix it. Thanks in advance!"), ("?", "👍")],
)
def test_uninformative_report_is_not_answered(localizer, shop, report):
    shop.commit({"shop/thanks.py": "def help():\n    'Thanks in advance, fix your work.'\n"})
    assert not localizer(shop).locate(*report).answered
    assert localizer(shop).locate("`help` fails").answered


def test_report_length_limits():
    with pytest.raises(ReportError, match="empty"):
        parse_text("\r\n", " ")
    with pytest.raises(ReportError, match="2,000,000 characters"):
        parse_text("y" * MAX_REPORT_CHARACTERS)
    assert parse_text("y " * 499_990 + "\nat a.B.c(B.java:1)").frames
