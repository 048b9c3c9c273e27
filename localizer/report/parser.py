"""Parses a report's title and body."""

from dataclasses import dataclass

from localizer.core.errors import ReportError
from localizer.core.settings import MAX_REPORT_CHARACTERS
from localizer.report import mentions, normalization
from localizer.report.noise import filter_informative_lines, is_filler
from localizer.report.normalization import Passage, normalize_characters, unescape_lines
from localizer.report.templates import Templates
from localizer.report.traces.frame import Frame
from localizer.report.traces.order import find_frames


@dataclass(frozen=True)
class NormalizedReport:
    """A report without hidden markup. This is the input to the choice of commit."""

    title: str
    passages: list[Passage]


@dataclass(frozen=True)
class Report:
    title: str
    body: str  # Without noise and frames.
    frames: list[Frame]
    links: list[mentions.FileLink]
    paths: list[mentions.PathMention]
    symbols: list[mentions.SymbolMention]
    keys: list[mentions.KeyMention]
    defined_names: frozenset[str] = frozenset()  # By its code, and absent from its title.

    @property
    def text(self) -> str:
        return f"{self.title}\n{self.body}".strip()

    @property
    def is_uninformative(self) -> bool:
        return not (self.body or self.frames or self.links) and is_filler(self.title)


def normalize_report(title: str, body: str) -> NormalizedReport:
    if len(title) + len(body) > (limit := MAX_REPORT_CHARACTERS):
        raise ReportError(f"The report is over {limit:,} characters. Trim its logs.")
    title, body = normalize_characters(title).strip(), normalize_characters(body).rstrip()
    if not title and not body:
        raise ReportError("The report is empty. Give its title or its text.")
    return NormalizedReport(title, normalization.split_passages(body))


def parse_report(report: NormalizedReport, templates: Templates) -> Report:
    texts = [report.title] + [
        "\n".join(line for line in passage.text.split("\n") if not templates.contains_line(line))
        for passage in report.passages
    ]
    # A trace may start in the title or span code blocks, so all texts are parsed together.
    frames, (title, *bodies) = find_frames([unescape_lines(text) for text in texts])
    title = " ".join(_clean_lines(title, templates))
    seen_lines: set[str] = set()
    passages = []
    for text, passage in zip(bodies, report.passages, strict=True):
        lines = filter_informative_lines(_clean_lines(text, templates), seen_lines)
        passages.append(Passage("\n".join(lines), passage.is_code))
    prose = "\n".join(passage.text for passage in passages if not passage.is_code)
    code = "\n".join(passage.text for passage in passages if passage.is_code)
    sections = mentions.ReportSections(title, prose, code)
    return Report(
        title=title.strip(),
        body="\n".join(passage.text for passage in passages if passage.text),
        frames=frames,
        links=mentions.find_file_links("\n".join(texts)),
        paths=mentions.find_paths(sections),
        symbols=mentions.find_symbols(sections),
        keys=mentions.find_keys(sections),
        defined_names=mentions.find_defined_names(sections),
    )


def _clean_lines(text: str, templates: Templates) -> list[str]:
    text = "\n".join(map(templates.strip_label, text.split("\n")))
    return normalization.separate_identifiers(mentions.reduce_urls(text)).split("\n")
