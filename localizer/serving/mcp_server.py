"""Serves `locate` over the Model Context Protocol."""

from importlib.metadata import version
from typing import Annotated

from mcp.server import MCPServer
from mcp.server.mcpserver.exceptions import ToolError
from mcp.types import ToolAnnotations
from pydantic import Field

from localizer.api import Localizer
from localizer.core.errors import LocalizerError
from localizer.core.text import title_and_body
from localizer.serving.agent_answer import format_answer
from localizer.serving.engine_cache import EngineCache
from localizer.serving.query import Query

_ROW_COUNT = 10
_DESCRIPTION = (
    "Find the files and functions that most likely need the fix for a bug report or an issue. "
    "Returns ranked functions with their numbered code, files, reasons, and the commits that may "
    "have caused it. Call it with the whole report before searching by hand."
)
# A `type` statement would put a `$ref` in the schema, which some clients cannot read.
_Report = Annotated[str, Field(description="The title, then the body and any stack trace.")]
_Ref = Annotated[str, Field(description="The branch, tag or commit to rank.")]
_Good = Annotated[str, Field(description="A revision that worked, to narrow the suspects.")]
_Size = Annotated[int, Field(ge=500, le=200_000, description="The reply's maximum length.")]


def create_server(repo: str, engines: EngineCache, llm: bool) -> MCPServer:
    server = MCPServer("localizer", version=version("localizer"), log_level="WARNING")
    annotations = ToolAnnotations(read_only_hint=True, idempotent_hint=True)

    @server.tool(description=_DESCRIPTION, annotations=annotations, structured_output=False)
    def locate(
        report: _Report, ref: _Ref = "HEAD", good: _Good = "", max_characters: _Size = 8000
    ) -> str:
        query = Query(repo, *title_and_body(report), ref or "HEAD", good, _ROW_COUNT, llm)

        def answer_query(engine: Localizer) -> str:
            answer = query.locate(engine)
            return format_answer(answer, engine.read_method_files(answer.result), max_characters)

        try:
            return engines.call(repo, llm, answer_query)
        except LocalizerError as error:
            raise ToolError(str(error)) from error

    return server
