"""Static checks of the names in templates, which also cover branches that no test renders."""

import ast
from pathlib import Path

import pytest
from flask import Flask
from jinja2 import UndefinedError, meta, nodes
from jinja2.runtime import LoopContext

import localizer
from bot.forges.interface import OAuthProvider, UrlBuilder
from bot.queue.catalog import Job
from bot.queue.durable import JobFailure
from bot.store import tables
from bot.tasks.backtest import BacktestCase, BacktestReport
from bot.tasks.backtest_comparison import LlmComparison
from bot.web import app, authentication
from bot.web.app_factory import create_base_app
from bot.web.request_context import Viewer, repository_routes
from bot.web.result_view import FileView, ResultView
from bot.web.status import JobStatus
from bot.web.suggestion_status import SuggestionStatus
from bot.web.track_record import Plot, PlotPoint
from localizer.llm.settings import LlmSettings

ENVIRONMENT = create_base_app(b"key", "cookie").jinja_env
TEMPLATES = {
    name: ENVIRONMENT.parse(ENVIRONMENT.loader.get_source(ENVIRONMENT, name)[0])
    for name in ENVIRONMENT.list_templates()
}
# The types of the variables and attributes with these names. `view.result.commit` is checked
# against the entry for "result".
TYPES = {
    "backtest": BacktestReport,
    "case": BacktestCase,
    "comparison": LlmComparison,
    "counts": localizer.HitCounts,
    "failure": JobFailure,
    "file": FileView,
    "fix": localizer.LaterFix,
    "job": (JobStatus, Job),
    "llm_settings": LlmSettings,
    "login": tables.LoginSession,
    "loop": LoopContext,
    "method": localizer.MethodSuggestion,
    "plot": Plot,
    "point": PlotPoint,
    "posted": tables.Suggestion,
    "previtem": PlotPoint,
    "provider": OAuthProvider,
    "rate": localizer.PairedRates,
    "repository": tables.RepositoryRecord,
    "result": localizer.Localization,
    "run": tables.TrainingRun,
    "skip": tables.SkipRecord,
    "status": SuggestionStatus,
    "suggestion": (tables.Suggestion, localizer.FileSuggestion),
    "suspect": localizer.SuspectCommit,
    "urls": UrlBuilder,
    "verdict": tables.Feedback,
    "view": ResultView,
    "viewer": Viewer,
}
MACRO_FILES = {"ui": "components.html", "results": "result.html", "plots": "plot.html"}
OTHER_ATTRIBUTES = {*dir(dict), *dir(str), "isoformat", "strftime", "viewer", "login"}

for_each_template = pytest.mark.parametrize("name", sorted(TEMPLATES))


def get_owner_name(node):
    """Return the key of `TYPES` for an expression: "run" for `run`, `x.run` and `runs[0]`."""
    if isinstance(node, nodes.Getitem):
        return get_owner_name(node.node).removesuffix("s")
    return node.attr if isinstance(node, nodes.Getattr) else vars(node).get("name", "")


def list_attributes(owner):
    if owner in MACRO_FILES:
        return {macro.name for macro in TEMPLATES[MACRO_FILES[owner]].find_all(nodes.Macro)}
    if owner not in TYPES:
        return OTHER_ATTRIBUTES
    classes = TYPES[owner] if isinstance(TYPES[owner], tuple) else [TYPES[owner]]
    return {name for cls in classes for name in (*dir(cls), *getattr(cls, "__annotations__", ()))}


def list_context_names(page):
    """Return the keywords of the `render_page` calls for `page`, including forwarded ones."""
    sources = (file.read_text() for file in Path(app.__file__).parent.glob("*.py"))
    return {
        keyword.arg
        for source in sources
        for call in ast.walk(ast.parse(source))
        if isinstance(call, ast.Call)
        and ast.unparse(call).startswith((f"render_page('{page}'", f"render_{page}("))
        for keyword in call.keywords
    }


@for_each_template
def test_variables_are_defined(name):
    template = TEMPLATES[name]
    defined = {*ENVIRONMENT.globals, "ui", "title", "tab"} | list_context_names(Path(name).stem)
    # Jinja reports a top-level name as undeclared where a block uses it.
    defined |= {node.target for node in template.find_all(nodes.Import)}
    defined |= {macro.name for macro in template.find_all(nodes.Macro)}
    defined |= {node.name for node in template.find_all(nodes.Name) if node.ctx == "store"}
    assert meta.find_undeclared_variables(template) - defined == set()


@for_each_template
def test_attributes_and_macros_exist(name):
    for node in TEMPLATES[name].find_all(nodes.Getattr):
        owner = get_owner_name(node.node)
        assert node.attr in list_attributes(owner), f"{name}:{node.lineno}: {owner}.{node.attr}"


@for_each_template
def test_filters_and_endpoints_exist(name):
    service = Flask(__name__)
    service.register_blueprint(authentication.routes)
    service.register_blueprint(repository_routes)
    endpoints = {"home", *service.view_functions}
    endpoints |= {endpoint.removeprefix("repository") for endpoint in endpoints}
    for call in TEMPLATES[name].find_all(nodes.Call):
        if vars(call.node).get("name") == "url_for" and isinstance(call.args[0], nodes.Const):
            assert call.args[0].value in endpoints
    assert {node.name for node in TEMPLATES[name].find_all(nodes.Filter)} <= {*ENVIRONMENT.filters}


def test_an_undefined_name_raises_at_render_time():
    with pytest.raises(UndefinedError):
        ENVIRONMENT.from_string("{% if missing %}{% endif %}").render()
