"""Java, Kotlin and Scala traces, thread dumps, crash logs and debugger stacks."""

import re
from collections.abc import Iterator

from localizer.report.traces.frame import Frame, FrameSpan, Runtime

_NAME = r"[\w$./@<>-]"
_TRACE = re.compile(
    # Mail clients and trackers wrap lines anywhere, so a name after `at` may have one break.
    rf"(?:\bat\s{{1,20}}+(?P<wrapped>[\w$]{{1,80}}+\.{_NAME}{{0,300}}+\s[\w$.<>]{{1,200}}+)"
    rf"|(?P<at>\bat\s{{1,20}}+)?(?<!{_NAME})(?P<name>{_NAME}{{3,400}}+))"
    r"(?:\([\w./;$\[]{0,1000}+\)[\w./;$\[]{1,300}+(?=\())?\s?\("  # JRockit adds the signature.
    r"(?:(?P<file>[\w$]{1,200}+(?:\s[\w$]{1,200}+)?\s?\.\s?(?:j\s?a\s?v\s?a|kts?|scala|groovy|aj))"
    r"(?:\s?:\s?(?P<line>\d{1,9}))?"
    r"|(?P<no_file>Native\sMethod|Unknown\sSource|<generated>|SourceFile)"
    r"|(?(at)(?=\)(?:\s{1,20}at\s|\s{0,20}$))|(?!)))",
    re.MULTILINE,
)
# Eclipse: `Subclass(Declaring).method(Arguments) line: 12`
_DEBUGGER = re.compile(
    r"(?<![\w$.])(?P<owner>[\w$.]{1,300}?)(?:<[\w,]{1,40}>)?"
    r"(?:\s?\((?P<declaring>[\w$.]{1,300})(?:<[\w,]{1,40}>)?\))?"
    r"\.(?P<method>[\w$<>]{1,200}+)\s?\([^()]{0,600}+\)\sline:\s(?:(?P<line>\d{1,9})|not\savailable)"
)
# HotSpot's crash log, and IntelliJ's `method:12, Class (package)`.
_CRASH_LOG = re.compile(
    r"\b[jJ] {1,2}(?:\d{1,9} [cC][12] )?(?P<name>[\w$.<>]{3,400}+)\([\w/;\[]*+\)\w"
)
_INTELLIJ = re.compile(
    r"(?<![\w$<>])(?P<method>[\w$<>]{1,200}+):(?P<line>\d{1,9}), (?P<owner>[\w$]{1,200}+) "
    r"\((?P<package>[\w.]{1,300}+)\)"
)
_PREFILTER = re.compile(
    r"\.\s?(?:j\s?a\s?v\s?a|kts?|scala|groovy|aj)\b|\bat\s{1,20}[a-z]\w{0,80}\."
)
_LOADER_AND_MODULE = re.compile(r"^(?:[\w.@-]*/){1,2}(?=[\w$]+\.[\w$.]+\.)")
_PROXY = re.compile(r"\$\$(?!anonfun).*|\$(?:HibernateProxy|MockitoMock|ByteBuddy).*")
_SYNTHETIC = frozenset({"", "lambda", "anonfun", "adapted", "access", "default", "static"})
_LAMBDA_BODIES = frozenset({"invoke", "invokeSuspend", "apply", "applyOrElse", "doCall"})


def find_spans(text: str) -> Iterator[FrameSpan]:
    for match in _TRACE.finditer(text) if _PREFILTER.search(text) else ():
        name = _LOADER_AND_MODULE.sub("", "".join((match["wrapped"] or match["name"]).split()))
        owner, _, method = name.replace("/", ".").rpartition(".")
        file = "".join((match["file"] or "").split())
        # Without a file, only a package distinguishes it from a .NET frame or from prose.
        if owner and (file or match["no_file"] or (owner[0].islower() and "." in owner)):
            yield _create_span(match, owner, method, file)
    for match in _DEBUGGER.finditer(text) if "line:" in text else ():
        yield _create_span(match, match["declaring"] or match["owner"], match["method"])
    for match in _CRASH_LOG.finditer(text):
        owner, _, method = match["name"].rpartition(".")
        if owner:
            yield _create_span(match, owner, method)
    for match in _INTELLIJ.finditer(text) if ", " in text else ():
        yield _create_span(match, f"{match['package']}.{match['owner']}", match["method"])


def _create_span(match: re.Match[str], owner: str, method: str, file: str = "") -> FrameSpan:
    *package, binary_name = _PROXY.sub("", owner).split(".")
    outer, *nested = _get_source_names(binary_name) or ["?"]
    classes = [outer, *(name for name in nested if name[0].isupper())]
    enclosing = [name for name in nested if not name[0].isupper()]
    function = next(iter(_get_source_names(method.partition("-")[0])), None)
    if function in ("<init>", "new"):
        function = classes[-1]
    elif function in _LAMBDA_BODIES and enclosing:
        function = enclosing[0]  # Kotlin and Scala compile a lambda to `Class$method$1`.
    elif function == "<clinit>":
        function = None
    is_system = "$$Lambda" in owner or "$$FastClass" in owner  # Generated dispatch code.
    owners = (*filter(None, package), *classes)
    line = int(digits) if (digits := match.groupdict().get("line")) else None
    frame = Frame(Runtime.JVM, (file,) if file else (), line, function, owners, is_system)
    return FrameSpan(*match.span(), frame)


def _get_source_names(compiled: str) -> list[str]:
    """Return the parts of `compiled` that are not synthetic: `lambda$take$0` gives `take`."""
    if "$" not in compiled:
        return [compiled] if compiled else []
    return [name for name in compiled.split("$") if name not in _SYNTHETIC and not name.isdigit()]
