"""Serves real git over HTTP, through `git http-backend`."""

import os
import subprocess
import threading
from contextlib import contextmanager

from werkzeug.serving import WSGIRequestHandler, make_server
from werkzeug.wrappers import Response


def serve_git_request(request, repository, path_in_repository):
    environment = {
        **os.environ,
        "GIT_PROJECT_ROOT": os.fspath(repository),
        "GIT_HTTP_EXPORT_ALL": "1",
        "GIT_PROTOCOL": request.headers.get("Git-Protocol", ""),
        "PATH_INFO": f"/{path_in_repository}",
        "QUERY_STRING": request.query_string.decode(),
        "REQUEST_METHOD": request.method,
        "CONTENT_TYPE": request.content_type or "",
        "HTTP_CONTENT_ENCODING": request.content_encoding or "",
    }
    output = subprocess.run(
        ["git", "http-backend"], input=request.get_data(), env=environment, capture_output=True
    ).stdout
    head, _, body = output.partition(b"\r\n\r\n")
    headers = dict(line.split(": ", 1) for line in head.decode().splitlines())
    return Response(body, headers.pop("Status", 200), headers)


class _SilentRequestHandler(WSGIRequestHandler):
    def log(self, *arguments):
        pass


@contextmanager
def serve_app(app):
    server = make_server("127.0.0.1", 0, app, threaded=True, request_handler=_SilentRequestHandler)
    thread = threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True)
    thread.start()
    try:
        yield f"http://127.0.0.1:{server.port}"
    finally:
        server.shutdown()
        thread.join()  # `serve_forever` closes the socket when it returns.
