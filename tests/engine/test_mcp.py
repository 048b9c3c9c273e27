"""`localizer mcp`, through the SDK's client."""

import asyncio
import os
import sys

from hypothesis import given
from hypothesis import strategies as st
from mcp import Client, StdioServerParameters

from localizer import FileSuggestion, Localization, MethodSuggestion, SuspectCommit
from localizer.serving.agent_answer import format_answer
from localizer.serving.engine_cache import EngineCache
from localizer.serving.mcp_server import create_server
from localizer.serving.query import Answer
from tests.support.repos import SHOP

REPORT = "`slugify` leaves a trailing hyphen"


async def call_locate(client, **arguments):
    result = await client.call_tool("locate", {"report": REPORT} | arguments)
    return result.is_error, result.content[0].text


def test_the_command_follows_commits_and_the_work_tree(shop):
    command = StdioServerParameters(
        command=sys.executable,
        args=["-m", "localizer", "mcp"],
        env=dict(os.environ),
        cwd=shop.path,
    )
    source = SHOP["shop/text.py"]

    async def run_session():
        async with Client(command) as client:
            [tool] = (await client.list_tools()).tools
            assert tool.input_schema["required"] == ["report"]
            assert tool.input_schema["properties"]["max_characters"]["type"] == "integer"
            assert tool.annotations.read_only_hint
            _, text = await call_locate(client)
            assert "\nshop/text.py:4-6 slugify: the report names `slugify`" in text
            assert "\n  4 def slugify(value):\n" in text

            commit = shop.commit({"shop/text.py": source.replace("value", "title")}, "Edit slugify")
            _, text = await call_locate(client)
            assert "\n  4 def slugify(title):\n" in text and f"\n{commit[:12]} Edit slug" in text

            for offset in (0, 2):  # With 0, the function's lines stay the same.
                (shop.path / "shop/text.py").write_text("\n" * offset + source)
                _, text = await call_locate(client)
                assert f"\n  {4 + offset} def slugify(value):\n" in text
            _, text = await call_locate(client, ref="HEAD~", max_characters=500)
            assert "\n  4 def slugify(value):\n" in text and len(text) <= 500

    asyncio.run(run_session())


def test_errors_are_results_that_name_the_cause(shop, tmp_path):
    async def get_errors(repo, *calls):
        async with Client(create_server(str(repo), EngineCache(), False)) as client:
            results = [await call_locate(client, **arguments) for arguments in calls]
        return [text for is_error, text in results if is_error]

    calls = {"report": " "}, {"ref": "absent"}, {"max_characters": 1}, {}
    errors = asyncio.run(get_errors(shop.path, *calls))
    for error, expected in zip(errors, ("empty", "Unknown revision", "500"), strict=True):
        assert expected in error
    assert "Cannot open" in asyncio.run(get_errors(tmp_path / "absent", {}))[0]


@given(st.integers(500, 20_000), st.integers(1, 400), st.integers(1, 300))
def test_the_answer_fits_its_size_and_keeps_the_matching_line(size, line_count, line_length):
    paths, reasons = [f"{index}.py" for index in range(10)], ("matches `price`",)
    methods = [
        MethodSuggestion(path, "run", 1, line_count, 0.1, reasons, matching_lines=(line_count,))
        for path in paths
    ]
    files = tuple(FileSuggestion(path, 0.1, reasons, 0.2) for path in paths)
    commits = (SuspectCommit("c" * 40, "s" * 100, 0.5, reasons),) * 5
    result = Localization(
        "a" * 40, 0.5, False, files, tuple(methods), "complete", suspect_commits=commits
    )
    texts = dict.fromkeys(paths, f"{'x' * line_length}\n" * line_count)
    text = format_answer(Answer(result, None), texts, size)
    assert len(text) <= size and f"0.py:1-{line_count} run" in text
    assert size < 3000 or f"\n  {line_count} x" in text
