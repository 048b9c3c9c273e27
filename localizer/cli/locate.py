"""`localizer locate`."""

import json
import sys
from argparse import Namespace
from dataclasses import asdict

lazy import humanize

from localizer.cli.inputs import get_row_fields, get_row_id, open_batch, parse_row, read_report_text
from localizer.core.errors import ReportError, RepositoryError
from localizer.core.results import Head, Localization
from localizer.core.stderr_progress import StderrProgress
from localizer.core.text import title_and_body
from localizer.serving.query import Query
from localizer.serving.resident_client import query_resident_process
lazy from localizer.api import Localizer
lazy from localizer.cli.output import print_tables

_MIN_RANKED_METHODS = 100  # A file's line number is its best method's, even if that is not printed.


def run_locate(arguments: Namespace) -> int:
    if arguments.batch:
        return _locate_batch(arguments)
    title, body = title_and_body(read_report_text(arguments.text, arguments.file))
    top = arguments.top if arguments.json else max(arguments.top, _MIN_RANKED_METHODS)
    llm = not arguments.no_llm
    query = Query(arguments.repo, title, body, arguments.ref, arguments.good, top, llm)
    with StderrProgress() as progress:
        result, work_tree = query_resident_process(query, progress) or query.locate(
            Localizer(query.repo, progress=progress, llm=llm)
        )
    if arguments.json:
        print(json.dumps(_serialize_result(result, work_tree)))
    else:
        print_tables(result, arguments.top, work_tree)
    return 0


def _serialize_result(result: Localization, work_tree: Head | None) -> dict[str, object]:
    return asdict(result) | ({"work_tree": asdict(work_tree)} if work_tree else {})


def _locate_batch(arguments: Namespace) -> int:
    with open_batch(arguments.batch) as lines, StderrProgress() as progress:
        llm = not arguments.no_llm
        localizer = Localizer(arguments.repo, progress=progress, llm=llm)
        row_count = error_count = 0
        for line_number, line in lines:
            row_count += 1
            output: dict[str, object] = {"id": None}
            try:
                row = parse_row(line)
                output["id"] = get_row_id(row)
                title, body, ref = get_row_fields(row)
                options = ref or arguments.ref, arguments.good, arguments.top, llm
                query = Query(arguments.repo, title, body, *options)
                output |= _serialize_result(*query.locate(localizer))
            except (ReportError, RepositoryError) as error:
                output["error"] = f"Line {line_number}: {error}"
                error_count += 1
            print(json.dumps(output), flush=True)
            progress.log_periodically("Rows done", humanize.intcomma(row_count))
    if not row_count:
        raise ReportError(f"{arguments.batch} has no rows. Put one JSON object on each line.")
    if error_count:
        message = f"{error_count} of {row_count} rows failed; see their `error`."
        print(f"localizer: {message}", file=sys.stderr)
    return int(error_count == row_count)  # Row errors are output, unless every row failed.
