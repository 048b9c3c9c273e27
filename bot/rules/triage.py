"""Decides from the labels and text of an issue whether it may get an automatic comment."""

import re
from collections.abc import Iterator

from bot.forges.interface import ForgeIssue
from bot.rules.options import Config

_EMOJI_CODE = re.compile(r"(?<![\w:]):[\w+-]+:(?![\w:])")
# The whole label must match, so that `feature: login` and `area/support` do not block.
_NON_BUG_LABEL = re.compile(
    r"(?:(?:issue )?(?:type|kind|category|cat|class|is|issue|triage|status|[ctki]) )?"
    r"(?:(?:(?:new|user|usage|general|support) )?"
    r"(?:feature|feat|enhancement|question|support|proposal|suggestion|idea|discussion|rfc|rfe)s?"
    r"(?: ?(?:request|req|proposal|suggestion|idea)s?)?|wishlist|q a|how to)"
)
# Matches any part of a label: a comment on a vulnerability costs more than a missed bug.
_SECURITY_LABEL = re.compile(r"\b(?:security|vulnerabilit(?:y|ies)|vulns?|cve)\b")
_NEGATED_SECURITY_LABEL = re.compile(r"\b(?:not?|non)(?: an?)? (?:security|vuln|cve)")

# These match lowercase English with spaces for hyphens. Bounded repeats keep the time linear.
_SECRET = (
    r"(?:passwords?|secrets?|credentials?|(?:api|private|secret|access|signing) keys?"
    r"|(?:access|auth|api|session|bearer|refresh|github|oauth) tokens?|session (?:cookie|id)s?"
    r"|sensitive (?:data|information|info|headers?|values?)|personal (?:data|information))"
)
_ACCESS_CONTROL = (
    r"(?:auth|authn|authz|authentication|authori[sz]ation|login|2fa|mfa|access controls?|acls?|csp"
    r"|(?:permission|signature|security|password) (?:check|verification)s?|saniti[sz](?:er|ation))"
)
_FEW_WORDS = r"(?: \S{1,30}){0,5}? "
_INDICATORS = (
    r"cve \d{4} \d{4,7}|ghsa(?: \w{4}){3}|cwe \d{1,4}|rustsec \d{4}|cvss",
    r"vulnerab\w{2,8}|vulns?|exploitable|attackers?|(?:0|zero) day (?:exploit|bug|in)",
    r"(?:be|been|is|actively) exploited|(?:poc|working|an) exploit|responsibl[ey] disclos\w{1,3}",
    r"(?:security|privacy) (?:issue|bug|hole|flaw|risk|problem|concern|report|advisor(?:y|ie)"
    r"|implication|impact|breach|threat|weakness|review|audit)s?",
    r"malicious(?:ly)?|specially crafted|crafted (?:input|request|payload|file|url|packet)s?",
    r"xss(?! protection)|ssrf|xxe|rce|redos|idor|sqli|ssti|lfi|clickjacking",
    r"cross site scripting|request forgery|world writ?e?able",
    r"csrf (?:attack|bypass)|(?:no|missing|lacks?|without) csrf|open redirect(?:ion)?s?",
    r"(?:sql|nosql|command|shell|code|html|script|template|header|crlf|ldap|xpath|log|xml|csv"
    r"|formula|prompt|argument|jndi) injections?|injection attacks?",
    r"(?:remote|arbitrary) (?:code|command) execution|arbitrary file (?:read|write|upload|\w{6,9})",
    r"(?:execut|run|inject)\w{0,4} (?:of )?arbitrary (?:\w{1,10} )?"
    r"(?:code|commands?|javascript|js|sql|html|scripts?)|(?:read|write|overwrite) arbitrary files?",
    r"(?:path|directory) traversal|(?:zip|tar) slip|(?:local|remote) file inclusion|etc/shadow",
    r"prototype pollution|(?:request|http) smuggling|response splitting|cache poisoning",
    r"(?:insecure|unsafe|untrusted) deseriali[sz]ation|xml external entit\w{1,3}|billion laughs",
    r"privilege escalation|(?:escalat|elevat)\w{1,3} (?:\w{1,5} )?privileges?|account takeover",
    r"(?:sandbox|container) escape|escap\w{1,3} (?:from )?the sandbox",
    r"session (?:fixation|hijack\w{0,3})",
    r"denial of service|d?dos (?:attack|vector)s?|(?:zip|decompression) bombs?",
    r"(?:timing|replay|mitm|side channel|downgrade) attacks?|man in the middle",
    r"(?:buffer|heap) (?:overflow|overrun|over read)s?|use after free|double free",
    r"out of bounds (?:read|write)s?|(?:information|info) (?:disclosure|leak|leakage|exposure)",
    rf"{_ACCESS_CONTROL} (?:(?:can|could) be |is )?bypass\w{{0,4}}",
    rf"bypass\w{{0,3}}(?: \w{{1,10}}){{0,2}} {_ACCESS_CONTROL}",
    r"(?:unauthenticated|unauthori[sz]ed|anonymous) (?:user|request|client)s? (?:can|could|may)",
    r"(?:unauthenticated|unauthori[sz]ed) access|broken access control",
    rf"(?:can|could|able to) (?:read|see|view|access|delete|edit){_FEW_WORDS}?"
    r"(?:an)?other user(?:'s|s')",
    rf"(?:leak|expos|disclos|reveal|steal)\w{{0,4}}{_FEW_WORDS}{_SECRET}",
    rf"(?:logs|logging(?: of)?|prints|hard ?coded) (?:the )?{_SECRET}",
    rf"{_SECRET}{_FEW_WORDS}(?:leak\w{{0,3}}|expos(?:ed|ure)|disclos(?:ed|ure)"
    r"|in (?:plain|clear) ?text|(?:in|to) (?:the )?(?:\w{1,10} )?logs?|(?:is|are|gets?) logged)",
)
_INDICATOR = re.compile(rf"\b(?=\w)(?:{'|'.join(_INDICATORS)})\b")
_TAGGED_TITLE = re.compile(r"\W{0,5}security ?[\]:)]")

_PUNCTUATION = str.maketrans({"-": " ", "*": None, "`": None, "\u2019": "'"})
_SENTENCE_END = re.compile(r"(?<=[.!?]) |\n")

# Text that mentions security without reporting a vulnerability, such as a template's instructions.
_TOPIC = r"(?:security|vulnerabilit)"
_INSTRUCTION = re.compile(
    r"\b(?:do not|don't|never|not to) (?:\w{1,12} )?"
    rf"(?:report|file|open|post|disclose|submit|use th(?:is|e issue)).{{0,80}}{_TOPIC}"
    r"|\bif (?:you(?:'ve|'re| have| are)? (?:believe|think|suspect|f[io]u?nd|discover|report|want)"
    rf"|(?:this|it|(?:your|the) \w{{1,10}}) (?:is (?:an?|about|related)|involves))"
    rf".{{0,60}}{_TOPIC}"
    rf"|\b(?:to report|for|reporting|found) (?:an? |any )?{_TOPIC}"
    r".{0,120}(?:please (?:use|see|follow|report|send)|e ?mail|contact|security\.md|policy|\w@\w)"
    rf"|{_TOPIC}.{{0,60}}\b(?:should|must) (?:not )?be (?:reported|disclosed|sent)"
    rf"|^#{{1,6}} (?:reporting (?:an? )?)?{_TOPIC}\w{{0,3}}(?: \w{{1,15}})?\??$"
)
_DENIAL = re.compile(
    r"(?:\bnot|n't|\bno) (?:(?:reporting|about|really|related to|an?|any|known) ){0,3}"
    r"(?:security \w{1,15}|vulnerabilit\w{1,3})"
    r"|\b(?:security \w{1,15}|vulnerability)[?:]\W{1,10}(?:no|none|n/a)(?=[.\n]|$)"
)
_AUDIT_COUNT = re.compile(
    r"\b\d{1,6} (?:(?:low|moderate|high|critical) severity )?vulnerabilit\w{1,3}"
    r"(?= ?(?:\(|found|in \d|\n|$))"
)
_AUDIT_START = re.compile(r"npm audit (?:security )?report")
_BOILERPLATE_LINE = re.compile(r"\bnpm warn|^\W{0,5}warning \S{1,200}@|npm audit fix|^\W{0,5}\[ \]")


def find_blocking_labels(issue: ForgeIssue, config: Config) -> set[str]:
    """Return the labels, and the type as `type:NAME`, that forbid an automatic comment."""
    required, skipped = _casefold_all(config.require_labels), _casefold_all(config.skip_labels)
    return find_security_labels(issue) | {
        label
        for label in _list_labels(issue)
        if label.casefold() not in required
        and (label.casefold() in skipped or _NON_BUG_LABEL.fullmatch(_normalize_label(label)))
    }


def find_security_labels(issue: ForgeIssue) -> set[str]:
    """Return the labels that mark `issue` as a vulnerability. No option overrides them."""
    return {
        label
        for label in _list_labels(issue)
        if _SECURITY_LABEL.search(words := _normalize_label(label))
        and not _NEGATED_SECURITY_LABEL.search(words)
    }


def get_text_skip_reason(title: str, body: str, *, is_public: bool) -> str:
    """Return the reason why `title` and `body` forbid an automatic comment, or ""."""
    is_vulnerability = is_public and reads_as_vulnerability(title, body)
    return "it reads as a vulnerability report" if is_vulnerability else ""


def has_required_label(issue: ForgeIssue, config: Config) -> bool:
    """Return whether `issue` has one of `config.require_labels`, or none is required."""
    required = _casefold_all(config.require_labels)
    return not required or not required.isdisjoint(_casefold_all(_list_labels(issue)))


def reads_as_vulnerability(title: str, body: str) -> bool:
    """Return whether the text reports a flaw that a public comment would help to exploit."""
    title = _DENIAL.sub("", _normalize_line(title))  # A title has no template text.
    if _TAGGED_TITLE.match(title) or _INDICATOR.search(title):
        return True
    text = _AUDIT_COUNT.sub("", _DENIAL.sub("", "\n".join(_iter_report_lines(body))))
    return any(
        not _INSTRUCTION.search(sentence) and _INDICATOR.search(sentence)
        for sentence in _SENTENCE_END.split(text)
    )


def _iter_report_lines(body: str) -> Iterator[str]:
    """Yield the normalized lines of `body`, without HTML comments, npm output and empty boxes."""
    first, *parts = body.split("<!--")
    in_audit = False
    for raw_line in (first + "".join(part.split("-->", 1)[-1] for part in parts)).splitlines():
        line = _normalize_line(raw_line)
        if in_audit:
            in_audit = not ("```" in raw_line or _AUDIT_COUNT.search(line))
        elif _AUDIT_START.search(line):
            in_audit = True
        elif line and not _BOILERPLATE_LINE.search(line):
            yield line


def _normalize_line(line: str) -> str:
    return " ".join(line.lower().translate(_PUNCTUATION).split())


def _normalize_label(label: str) -> str:
    return " ".join(re.findall(r"[^\W_]+", _EMOJI_CODE.sub(" ", label).casefold()))


def _list_labels(issue: ForgeIssue) -> tuple[str, ...]:
    return (*issue.labels, f"type:{issue.type}") if issue.type else issue.labels


def _casefold_all(labels: tuple[str, ...]) -> set[str]:
    return {label.casefold() for label in labels}
