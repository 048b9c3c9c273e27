import json
import os
import subprocess
import sys

SECRET = 'a "quoted" sécret'
TOKEN = "ghs_abcDEF123"
SCRIPT = f"""
import logging, threading, warnings
from bot.core.logs import configure_logging, bind_log_fields
configure_logging(structured=True)
import dbos._logger
dbos._logger.init_logger()

def raise_error():
    raise ValueError("Refused:\\n{TOKEN} " + {SECRET!r} + " postgresql://me:hidden@db/bot")

with bind_log_fields(job="answer_issue:1"):
    logging.getLogger("bot.jobs").info("Got %s", {TOKEN!r}, extra={{"url": "?q=a%20{TOKEN}"}})
for _ in range(3):
    logging.getLogger("dbos").warning("Cannot poll with {TOKEN}")
warnings.warn("Old {TOKEN}")
(thread := threading.Thread(target=raise_error)).start()
thread.join()
raise_error()
"""


def test_every_line_is_json_and_contains_no_secret():
    environment = os.environ | {"LOCALIZER_GITHUB_WEBHOOK_SECRET": SECRET}
    command = [sys.executable, "-c", SCRIPT]
    process = subprocess.run(command, env=environment, capture_output=True, text=True)
    records = [json.loads(line) for line in process.stderr.splitlines()]
    loggers = [record["logger"] for record in records]
    assert loggers == ["bot.jobs", "dbos", "py.warnings", "bot", "bot"]
    assert (records[0]["message"], records[0]["job"]) == ("Got ***", "answer_issue:1")
    for record in records[-2:]:
        assert record["exc_info"].endswith("Refused:\n*** *** postgresql://***@db/bot")
    assert TOKEN not in process.stderr
