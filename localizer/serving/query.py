"""A report with its options, and the answer. Both can be sent between processes."""

from typing import NamedTuple

from localizer.core.results import Head, Localization
lazy from localizer.api import Localizer
lazy from localizer.serving.background_upgrade import start_upgrade


class Answer(NamedTuple):
    result: Localization
    work_tree: Head | None


class Query(NamedTuple):
    repo: str
    title: str
    body: str
    ref: str | None
    good: str | None
    top: int
    llm: bool

    def locate(self, engine: Localizer) -> Answer:
        result = engine.locate(self.title, self.body, self.ref, top=self.top, good=self.good)
        start_upgrade(engine)
        return Answer(result, engine.map_to_work_tree(result))
