"""An OpenAI-compatible chat endpoint on loopback, whose replies a test controls."""

import json
import re
from contextlib import contextmanager

from flask import Flask, request

from tests.support.git_http import serve_app

MODEL = "fake-model"


def create_completion(content, finish_reason="stop", **usage):
    choice = {"message": {"role": "assistant", "content": content}, "finish_reason": finish_reason}
    return {"choices": [choice], "usage": {"prompt_tokens": 900, "completion_tokens": 30, **usage}}


def find_candidate(prompt_text, name):
    """Return the number of the function `name`, or of the file with that path."""
    pattern = rf"^\[(\d+)\] {re.escape(name)}\b|^FILE {re.escape(name)}\n\[(\d+)\] the file"
    return int(next(filter(None, re.search(pattern, prompt_text, re.MULTILINE).groups())))


class FakeLlm:
    """Replies with `picks` (name to line), unless `responders` has a function for the request."""

    def __init__(self):
        self.requests, self.headers, self.responders = [], [], []
        self.picks, self.is_defect, self.confidence = {"send_receipt": 3}, True, 90

    @contextmanager
    def serve(self):
        app = Flask(__name__)
        app.post("/v1/chat/completions")(self._respond)
        with serve_app(app) as url:
            self.url = f"{url}/v1"
            yield self

    def get_environment(self):
        return {"LOCALIZER_LLM_URL": self.url, "LOCALIZER_LLM_MODEL": MODEL}

    def get_prompt(self, index=-1):
        return self.requests[index]["messages"][1]["content"]

    def reply_once(self, content, finish_reason="stop", **usage):
        self.responders.append(lambda: create_completion(content, finish_reason, **usage))

    def fail_once(self, status, message="Failed", **headers):
        self.responders.append(lambda: ({"error": {"message": message}}, status, headers))

    def format_reply(self, prompt_text):
        ranking = [
            {"candidate": find_candidate(prompt_text, name), "line": line}
            for name, line in self.picks.items()
        ]
        fields = {"is_defect": self.is_defect, "ranking": ranking, "confidence": self.confidence}
        return json.dumps(fields)

    def _respond(self):
        self.requests.append(request.json)
        self.headers.append({name.lower(): value for name, value in request.headers})
        response = self.responders.pop(0)() if self.responders else None
        return response or create_completion(
            self.format_reply(request.json["messages"][1]["content"])
        )
