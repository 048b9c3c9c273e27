"""A temporary PostgreSQL server, on loopback."""

import os
import secrets
import shutil
import socket
import subprocess
import tempfile
from itertools import count
from pathlib import Path

import psycopg

# PostgreSQL refuses to run as root.
_ACCOUNT = {"user": "nobody", "group": 65534, "extra_groups": []} if os.geteuid() == 0 else {}


def find_free_port():
    with socket.create_server(("127.0.0.1", 0)) as listener:
        return listener.getsockname()[1]


def _find_binary_directory():
    paths = sorted(Path("/usr/lib/postgresql").glob("*/bin/initdb")) or [shutil.which("initdb")]
    assert paths[-1], "PostgreSQL was not found. Run `apt-get install postgresql`."
    return Path(paths[-1]).parent


class Postgres:
    def __init__(self):
        self.password = secrets.token_hex()
        self._binary_directory = _find_binary_directory()
        self._port, self._database_ids = find_free_port(), count()

    def __enter__(self):
        # Not under pytest's directories, which have mode 700.
        self._directory = Path(tempfile.mkdtemp(prefix="localizer-postgres-"))
        (self._directory / "password").write_text(self.password)
        if _ACCOUNT:
            for path in (self._directory, self._directory / "password"):
                shutil.chown(path, _ACCOUNT["user"])
        account = "--username=bot", "--pwfile=password", "--auth=scram-sha-256"
        self._run_program("initdb", *account, "--encoding=UTF8", "--locale=C", "--no-sync")
        self.start()
        return self

    def __exit__(self, *error):
        if (self._directory / "data" / "postmaster.pid").exists():
            self.stop()
        shutil.rmtree(self._directory)

    def start(self):
        # A time zone other than UTC, which a real server may have.
        options = f"-h 127.0.0.1 -p {self._port} -k '' -F -c timezone=Asia/Kolkata"
        self._run_program("pg_ctl", "start", "--log=log", f"--options={options}")

    def stop(self):
        self._run_program("pg_ctl", "stop", "--mode=immediate")

    def create_database(self):
        """Create an empty database and return its URL."""
        name = f"bot{next(self._database_ids)}"
        with psycopg.connect(self._build_url("postgres"), autocommit=True) as connection:
            connection.execute(f"CREATE DATABASE {name}")
        return self._build_url(name)

    def _build_url(self, database):
        return f"postgresql://bot:{self.password}@127.0.0.1:{self._port}/{database}"

    def _run_program(self, program, *arguments):
        command = [self._binary_directory / program, "--pgdata=data", *arguments]
        options = {"cwd": self._directory, "capture_output": True, "text": True, **_ACCOUNT}
        process = subprocess.run(command, **options)
        assert process.returncode == 0, process.stdout + process.stderr
