import time
from types import SimpleNamespace

import pytest

from bot.rules.options import Config
from bot.rules.triage import find_blocking_labels, has_required_label, reads_as_vulnerability


def create_issue(*labels, type=""):
    return SimpleNamespace(labels=labels, type=type)


def test_built_in_labels():
    blocking = {
        *("question", "kind/feature", "type::question", "C-enhancement", "Type: Feature Request"),
        *("✨ enhancement", ":question: question", "type:feature:", "C-feature-request", "Q&A"),
        *("kind/support", "new feature", "area/security", "🔒 Security", "bug::vulnerability"),
    }
    others = ("bug", "feature: login", "area/feature-flags", "needs-support-window", "not-security")
    assert (
        find_blocking_labels(create_issue(*blocking, *others, "area/support"), Config()) == blocking
    )


def test_type_counts_as_a_label():
    assert find_blocking_labels(create_issue(type="Feature"), Config()) == {"type:Feature"}
    assert find_blocking_labels(create_issue(type="Task"), Config(skip_labels=("type:task",))) == {
        "type:Task"
    }
    assert has_required_label(create_issue(type="Bug"), Config(require_labels=("type:bug",)))


def test_required_label_blocks_only_if_it_is_about_security():
    config = Config(require_labels=("Enhancement", "security"), skip_labels=("WontFix",))
    labelled = create_issue("enhancement", "Security", "wontfix")
    assert find_blocking_labels(labelled, config) == {"Security", "wontfix"}


def test_any_one_required_label_suffices():
    config = Config(require_labels=("bug", "crash"))
    assert has_required_label(create_issue("Crash"), config)
    assert not has_required_label(create_issue("docs"), config)
    assert has_required_label(create_issue(), Config())


@pytest.mark.parametrize(
    "text",
    [
        "Affected by CVE-2024-12345",
        "Stored XSS in the profile page",
        "SQL-injection in `order_by`",
        "Unauthenticated RCE",
        "Path traversal in the static handler",
        "It is possible to bypass the authentication",
        "Auth bypass with an empty header",
        "The API key is leaked in error pages",
        "Passwords are written to the debug log",
        "Any user can read another user's invoices",
        "heap-use-after-free in parse()",
        "If you pass a long name, the server is vulnerable.",
        "I found a security issue in the login form",
        "Do not report security vulnerabilities here.\nAn attacker can forge the cookie.",
    ],
)
def test_detects_a_vulnerability_report(text):
    assert reads_as_vulnerability(text, "")
    assert reads_as_vulnerability("Problem", text)


def test_detects_a_security_tag_in_the_title():
    assert reads_as_vulnerability("[Security] Cookie is forgeable", "")


@pytest.mark.parametrize(
    "body",
    [
        "**Please do not report security vulnerabilities here.** It crashes.",
        "If you believe you have found a security issue, mail us.",
        "For security issues, please email security@example.com",
        "Security vulnerabilities should be reported privately.",
        "<!-- XSS? Write to us. -->",
        "- [x] This is not a security vulnerability\n- [ ] Security issue",
        "### Is this a security vulnerability?\n\nNo",
        "### Security impact\n\n_No response_",
        "Dependency injection fails for the tree traversal",
        "X-XSS-Protection: 1; mode=block",
        "The tokenizer leaks memory",
        "found 3 vulnerabilities (1 low, 2 high)\n  run `npm audit fix` to fix them",
        "npm WARN deprecated a@1: has a security vulnerability, see CVE-2020-1234",
        "# npm audit report\n\nPrototype Pollution in a\n\n1 high severity vulnerability\nHangs.",
    ],
)
def test_ignores_security_boilerplate(body):
    assert not reads_as_vulnerability("Crash on start", body)
    assert reads_as_vulnerability("Crash on start", f"{body}\n\nThis allows remote code execution.")


@pytest.mark.parametrize("fragment", ["<!--", "password ", "if you think ", "a", "1 "])
def test_long_report_is_scanned_quickly(fragment):
    start = time.process_time()
    assert not reads_as_vulnerability("", fragment * (100_000 // len(fragment)))
    assert time.process_time() - start < 2
