"""The documented nginx configuration, on loopback with a self-signed certificate."""

import shutil
import socket
import subprocess
from contextlib import contextmanager
from pathlib import Path

from tests.support.service import wait_until

_SERVER_BLOCK = Path(__file__).parents[2] / "deploy" / "nginx.conf"
_TEMPORARY_PATHS = "client_body", "proxy", "fastcgi", "uwsgi", "scgi"


@contextmanager
def run_nginx(directory, port, upstream_port):
    """Yield the certificate's path."""
    program = shutil.which("nginx") or shutil.which("/usr/sbin/nginx")
    assert program, "nginx was not found. Run `apt-get install nginx-light`."
    directory.mkdir()
    command = (
        "openssl req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -noenc -subj /CN=localizer "
        "-addext subjectAltName=IP:127.0.0.1 -keyout key.pem -out certificate.pem"
    )
    subprocess.run(command.split(), cwd=directory, check=True, capture_output=True)
    server = (
        _SERVER_BLOCK.read_text()
        .replace("listen 443", f"listen 127.0.0.1:{port}")
        .replace(":8000", f":{upstream_port}")
        .replace("/etc/ssl/localizer", str(directory))
    )
    paths = "".join(f"{name}_temp_path {name};" for name in _TEMPORARY_PATHS)
    (directory / "nginx.conf").write_text(
        "daemon off; master_process off; pid nginx.pid; events {}\n"
        f"http {{ access_log off; {paths}\n{server}}}"
    )
    arguments = "-p", directory, "-c", "nginx.conf", "-e", "stderr"
    with subprocess.Popen([program, *arguments]) as process:
        try:
            wait_until(lambda: process.poll() is not None or _is_listening(port))
            assert process.poll() is None, "nginx has exited"
            yield directory / "certificate.pem"
        finally:
            process.terminate()


def _is_listening(port):
    with socket.socket() as client:
        return client.connect_ex(("127.0.0.1", port)) == 0
