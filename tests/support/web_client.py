"""An in-process HTTP client for the pages, with OAuth sign-in and CSRF tokens."""

import re
from html import unescape

import requests
from werkzeug.test import Client


class WebClient:
    def __init__(self, app, url):
        self.client, self.url = Client(app), url

    def sign_in(self, forge, login):
        """Return the response to the OAuth callback."""
        return self.get(self.authorize(forge, login))

    def authorize(self, forge, login):
        """Authorize on `forge` as `login`, and return the path of the callback."""
        forge.signed_in = login
        authorize_url = self.get(f"/sign-in/{forge.name}").location
        callback_url = requests.get(authorize_url, allow_redirects=False, timeout=60).headers[
            "Location"
        ]
        return callback_url.removeprefix(self.url)

    def open(self, method, path, **options):
        return self.client.open(path, method=method, base_url=self.url, **options)

    def get(self, path, **query):
        return self.open("GET", path, **({"query_string": query} if query else {}))

    def get_text(self, path, **query):
        """Return the page's text without markup."""
        response = self.get(path, **query)
        assert response.status_code == 200, response.status
        return extract_text(response)

    def post(self, path, /, **form):
        return self.open("POST", path, data={"csrf_token": self.get_csrf_token(), **form})

    def get_csrf_token(self):
        match = re.search(r'name="csrf_token" value="([^"]+)"', self.get("/").text)
        return match[1] if match else ""


def extract_text(response):
    return " ".join(unescape(re.sub(r"<[^>]*>", "", response.text)).split())
