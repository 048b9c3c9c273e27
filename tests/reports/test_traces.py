import html
import json
import re
from functools import partial

import pytest

from localizer import Localizer
from localizer.report.parser import normalize_report, parse_report
from localizer.report.templates import Templates
from tests.reports import runtimes
from tests.reports.project import FILES, get_top_location
from tests.reports.traces import TRACES
from tests.support.repos import Repo, get_file_paths
from tests.support.retrieval import retrieve_candidates

# A Go symbol and a URL keep their slashes on Windows.
DIRECTORY_SLASH = re.compile(
    r"(?<![:/\\])/(?=[\w.@ -]*+(?:/[\w.@ -]++)*+(?::\d|\"|\(\d| in |:line))"
)
LOG = [f"12:00:{n % 60:02} INFO request {n} served in {n % 7} ms\n" for n in range(3000)]


def create_line_prefixer(prefix):
    return lambda trace: "".join(f"{prefix}{line}\n" for line in trace.split("\n"))


TRANSFORMS = {
    "unchanged": lambda trace: trace,
    "fenced": lambda trace: f"It stops with:\n\n```text\n{trace}\n```\n\nAny idea?",
    "CRLF": lambda trace: trace.replace("\n", "\r\n"),
    "backslashes": lambda trace: DIRECTORY_SLASH.sub(r"\\", trace),
    "mixed slashes": lambda trace: DIRECTORY_SLASH.sub(lambda m: "/\\"[m.start() % 2], trace),
    "ANSI colors": lambda trace: re.sub(r"[\w/]+\.\w+", "\x1b[1;31m\\g<0>\x1b[0m", trace),
    "quoted": create_line_prefixer("> "),
    "log prefix": create_line_prefixer("2024-05-01T10:00:00.123Z web_1  | [error] "),
    "no indents": lambda trace: re.sub(r"(?m)^[ \t]+", "", trace),
    "HTML entities": lambda trace: html.escape(trace, quote=False).replace('"', "&quot;"),
    "in JSON": lambda trace: json.dumps({"level": "error", "stack": f"\n\t{trace}\n"}),
    "after a log": lambda trace: "".join(LOG[:150]) + trace,  # Longer than any lookbehind.
}


@pytest.mark.parametrize("trace_name", TRACES)
def test_the_innermost_frame_of_the_root_cause_comes_first(polyglot_engine, trace_name):
    location, trace = TRACES[trace_name]
    results = {
        name: polyglot_engine.locate("It broke", transform(trace))
        for name, transform in TRANSFORMS.items()
    }
    reasons = {name: result.methods[0].reasons[0] for name, result in results.items()}
    assert reasons == dict.fromkeys(TRANSFORMS, "frame 1 of the stack trace")
    locations = {name: get_top_location(result) for name, result in results.items()}
    assert locations == dict.fromkeys(TRANSFORMS, location)


@pytest.fixture(scope="module")
def runtimes_engine(tmp_path_factory, encoder):
    directory = tmp_path_factory.mktemp("runtimes")
    (repo := Repo(directory / "repo")).commit(runtimes.FILES)
    return Localizer(repo, home=directory / "home", encoder=encoder)


@pytest.mark.parametrize("trace_name", runtimes.TRACES)
def test_a_runtimes_output_gives_its_innermost_function(runtimes_engine, trace_name):
    location, trace = runtimes.TRACES[trace_name]
    result = runtimes_engine.locate("It broke", trace)
    assert result.methods[0].reasons[0] == "frame 1 of the stack trace"
    assert get_top_location(result) == location

    def parse_frames(text):
        return parse_report(normalize_report("It broke", text), Templates()).frames

    frames = {name: parse_frames(transform(trace)) for name, transform in TRANSFORMS.items()}
    assert frames == dict.fromkeys(TRANSFORMS, parse_frames(trace))


@pytest.mark.parametrize(
    "frame",
    [
        "#0 Ledger.total (package:other/src/ledger.dart:4:34)",
        "(other 1.0.0) lib/ledger.ex:4: Other.Ledger.total!/1",
        "[1] total!(rows)\n  @ Other ~/.julia/packages/Other/a1B2c/src/ledger.jl:3",
        "1. └─other::flush_rows(list())",
        "yaml: line 4: no key\n/etc/bin/ledger.yml: line 4: no key",
    ],
)
def test_another_packages_frame_does_not_match(runtimes_engine, frame):
    assert retrieve_candidates(runtimes_engine, "It broke", frame).context.frame_hits == []


@pytest.mark.parametrize("trace_name", list(TRACES)[::6])
def test_trace_is_found_after_a_long_log(polyglot_engine, trace_name):
    location, trace = TRACES[trace_name]
    result = polyglot_engine.locate("It broke", "".join(LOG) + trace)
    assert result.methods[0].reasons[0] == "frame 1 of the stack trace"
    assert get_top_location(result) == location


@pytest.mark.parametrize(
    "frame",
    [
        'File "/env/site-packages/other/io.py", line 5, in decode',
        'File "/env/site-packages/json/decoder.py", line 1, in raw_decode',
        'File "C:\\Python311\\Lib\\json\\decoder.py", line 1, in raw_decode',
        'File "/usr/lib/python3.11/io.py", line 5, in decode',
        'File "cli.py", line 2, in <module>',
        "at net.third.Pool.take(Pool.java:6)",
        "at net.third.time.TimersKt.tick(Timers.kt:3)",
        "at View.paint (/app/node_modules/express/lib/view.js:4:9)",
        "at Brush.stroke (/app/node_modules/@other/easel/dist/canvas/brush.js:4:9)",
        "at View.paint (/app/node_modules/@acme/easel/node_modules/ui/lib/view.js:4:9)",
        "at emit (view.js:4:9)",
        "x.org/kv/store.(*DB).Flush()\n\t/go/pkg/mod/x.org/kv@v1.2.0/store/db.go:4 +0x1d",
        "x.org/kv/store.(*DB).Flush()\n\t/app/vendor/github.com/vault/kv/store/db.go:4 +0x1d",
        "runtime/debug.Stack()\n\t/opt/go/src/runtime/debug/stack.go:2 +0x5e",
        "panicked at /u/.cargo/registry/src/index-6f17/syn-2.0.1/src/lexer.rs:4:5:",
        "   3: syn::lexer::Lexer::peek",
        "#1 0x4f5c10 in cgal::Mesh::split(int) (/usr/lib/libcgal.so+0x1f)",
        "#2 0x00007f11 in raise () from /lib/x86_64-linux-gnu/libc.so.6",
        "#1 0x4f5c10 in inflate /opt/zlib/src/buf.c:3:1",
        "   at Billing.Core.Order.ShipAsync()",
        "/usr/lib/ruby/gems/3.1.0/gems/sidekiq-7.0/lib/job.rb:5:in `ready?'",
        "#0 /app/vendor/slim/slim/src/Kernel.php(5): Slim\\Router->match()",
    ],
)
def test_dependency_frame_does_not_match_a_file_of_the_same_name(polyglot_engine, frame):
    retrieval = retrieve_candidates(polyglot_engine, "It broke", frame)
    assert retrieval.context.report.frames
    for signal in ("stack_frames", "named_path", "named_symbol", "bm25_path"):
        assert not retrieval.files.signals[signal].scores.any(), signal


@pytest.mark.parametrize(
    "prose",
    [
        "Look at lib/view.js:4, and see #12 and #13 in passing.",
        "It fails in Order.ShipAsync() when the cart is empty.",
        "1: lexer::peek should return an option\n2: so should the rest",
        "level=info caller=db.go:4 msg=started\nstore/db.go:4: undefined: x",
        "log.rb:4:info: listening on 0x7f00aa10 at 12:30: ready",
    ],
)
def test_prose_and_logs_contain_no_frames(polyglot_engine, prose):
    assert retrieve_candidates(polyglot_engine, "It broke", prose).context.report.frames == []


def test_root_cause_outranks_the_wrapper_message(localizer, repo):
    outer = 'def serve():\n    raise RuntimeError("the request could not be served")\n'
    repo.commit({"app/outer.py": outer, "app/inner.py": "def divide():\n    return 1 / 0\n"})
    trace = """File "/app/inner.py", line 2, in divide
ZeroDivisionError

During handling of the above exception, another exception occurred:

File "/app/outer.py", line 2, in serve
RuntimeError: the request could not be served"""
    assert get_top_location(localizer(repo).locate("It broke", trace)) == "app/inner.py:1"


def test_detailed_description_can_outrank_the_first_frame(localizer, shop):
    description = (
        "After yesterday's release, customers who pay with a voucher see a wrong total price. "
        "`Cart.total_price` in shop/cart.py subtracts the discount from the subtotal twice, so the "
        "amount turns negative, and later the mail server refuses our message."
    )
    trace = 'File "/srv/shop/mail.py", line 3, in send_receipt'
    result = localizer(shop).locate("Negative total price", f"{description}\n\n{trace}")
    assert get_file_paths(result)[:2] == ["shop/cart.py", "shop/mail.py"]


def test_pytest_output_ranks_source_first(localizer, shop):
    output = """========== test session starts ==========
platform linux -- Python 3.11.7, pytest-9.0.0, pluggy-1.6.0
rootdir: /ci/mail
collected 1 item

tests/test_text.py F     [100%]

============== FAILURES ==============
____________ test_slugify ____________
tests/test_text.py:2: in test_slugify
    assert slugify("A b") == "a-b"
shop/text.py:6: in slugify
E   TypeError
====== short test summary info ======
FAILED tests/test_text.py::test_slugify - TypeError
========= 1 failed in 0.02s ========="""
    assert get_top_location(localizer(shop).locate("It broke", output)) == "shop/text.py:4"


def test_source_frame_outranks_test_frame(localizer, shop):
    trace = "shop/text.py:6: in slugify\ntests/test_text.py:2: in test_slugify\nAssertionError"
    assert get_top_location(localizer(shop).locate("It broke", trace)) == "shop/text.py:4"


def test_installed_frame_needs_a_matching_function_without_a_manifest(localizer, repo):
    repo.commit({"lib/job.rb": FILES["lib/job.rb"]})
    retrieve = partial(retrieve_candidates, localizer(repo))
    assert retrieve("", "/gems/any-1.0/lib/job.rb:5:in `ready?'").context.frame_hits
    assert not retrieve("", "/gems/any-1.0/lib/job.rb:5:in `perform'").context.frame_hits


@pytest.mark.parametrize(
    ("trace", "location"),
    [
        ("at app.p57.Messages.bind(Messages.java:1)", "src/app/p57/Messages.java:1"),
        ("   at Type57.Dispose()", "Type57.cs:1"),
        ('File "/env/site-packages/pkg/p57/__init__.py", line 1, in boot', "pkg/p57/__init__.py:1"),
    ],
)
def test_frame_is_matched_among_many_equal_names(localizer, repo, trace, location):
    files = {}
    for n in range(60):
        files[f"src/app/p{n:02}/Messages.java"] = "class Messages { void bind() {} }"
        files[f"Type{n:02}.cs"] = f"class Type{n:02} {{ void Dispose() {{}} }}"
        files[f"pkg/p{n:02}/__init__.py"] = "def boot(): pass"
    repo.commit(files)
    result = localizer(repo).locate("It broke", trace)
    assert (get_top_location(result), result.files[0].reasons[0]) == (
        location,
        "frame 1 of the stack trace",
    )


def test_source_directory_installed_under_the_package_name_is_matched(localizer, repo):
    repo.commit({"setup.py": "setup(name='kiln')", "source/io.py": FILES["src/kiln/io.py"]})
    trace = 'File "/env/site-packages/kiln/io.py", line 5, in decode'
    assert localizer(repo).locate("", trace).methods[0].reasons[0] == "frame 1 of the stack trace"
