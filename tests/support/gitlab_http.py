"""The fake GitLab's routing, pagination and timestamps."""

from datetime import UTC
from functools import partial
from urllib.parse import parse_qs, urlencode

from flask import jsonify, request

SUB_PATH = "/forge/gitlab"
API = f"{SUB_PATH}/api/v4"
PROJECT = "/projects/<int:project>"
ISSUE = f"{PROJECT}/issues/<int:number>"


class Routes(list):
    """Each route is named after its view function, whose first argument is the fake."""

    def add(self, rule, method="GET"):
        def register(view):
            self.append((rule, method, view))
            return view

        return register

    def serve(self, app, prefix, fake):
        for rule, method, view in self:
            app.add_url_rule(
                prefix + rule, view.__name__, partial(fake.call_view, view), methods=[method]
            )


def split_routes(application):
    """Route filtered listings separately, so that a test can inject a fault into only one."""

    def rewrite(environ, start_response):
        query = parse_qs(environ["QUERY_STRING"])
        if query.get("state") == ["closed"] or query.get("activity_filter") == ["only_activity"]:
            environ["PATH_INFO"] += "/filtered"
        return application(environ, start_response)

    return rewrite


def paginate(fake, items, serialize=lambda item: item):
    """Drop items that `serialize` maps to None after pagination, as GitLab does hidden notes."""
    size = min(request.args.get("per_page", 20, int), 100)
    page = request.args.get("page", 1, int)
    response = jsonify(list(filter(None, map(serialize, items[(page - 1) * size : page * size]))))
    has_more = page * size < len(items)
    response.headers["X-Next-Page"] = page + 1 if has_more else ""
    if has_more:
        query = urlencode({**request.args.to_dict(flat=False), "page": page + 1}, doseq=True)
        url = (fake.link_url or fake.url) + request.path.removesuffix("/filtered")
        response.headers["Link"] = f'<{url}?{query}>; rel="next"'
    return response


def format_timestamp(timestamp):
    return timestamp and timestamp.astimezone(UTC).isoformat(timespec="milliseconds").replace(
        "+00:00", "Z"
    )
