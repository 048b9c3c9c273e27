"""The fake's App: its key, its registration, its installations and their tokens."""

import json
import secrets
from functools import cache
from typing import NamedTuple

import jwt
from cryptography.hazmat.primitives import serialization
from cryptography.hazmat.primitives.asymmetric import rsa
from flask import redirect, request

from tests.support.fake_forge import abort_with_error
from tests.support.github_records import APP_ID, get_installation_id

SECRET = "a webhook secret"


class Token(NamedTuple):
    installation: int | None  # None for an Action's token.
    repository_ids: list | None  # None for all repositories of the installation.
    permissions: dict


@cache
def get_app_key():
    return rsa.generate_private_key(65537, 2048)


def get_app_key_pem():
    key_format = serialization.PrivateFormat.TraditionalOpenSSL
    pem = get_app_key().private_bytes(
        serialization.Encoding.PEM, key_format, serialization.NoEncryption()
    )
    return pem.decode()


def has_permission(permissions, name, level):
    return permissions.get(name) in (level, "write")


class AppRoutes:
    def get_app(self):
        self._require_app()
        return self._serialize_app()

    def list_installations(self):
        self._require_app()
        return [
            self.serialize_installation(item)
            for item in self._paginate(self.installations.values())
        ]

    def create_token(self, installation_id):
        self._require_app()
        installation = self.installations.get(installation_id) or abort_with_error(404, "Not Found")
        if installation.suspended_at:
            abort_with_error(403, "This installation has been suspended")
        ids, permissions = request.json.get("repository_ids"), request.json["permissions"]
        if not {*(ids or ())} <= {
            item.id for item in self._list_installed_repositories(installation_id)
        }:
            abort_with_error(
                422,
                "There is at least one repository that does not exist or is not accessible to "
                "the parent installation.",
            )
        if not all(has_permission(installation.permissions, *item) for item in permissions.items()):
            abort_with_error(422, "The permissions requested are not granted to this installation.")
        return {"token": self._issue_token(Token(installation_id, ids, permissions))}, 201

    def list_repositories(self):
        accessible = self._list_installed_repositories(self._require_token().installation)
        serialized = [self.serialize_repository(item) for item in self._paginate(accessible)]
        return {"total_count": len(accessible), "repositories": serialized}

    def get_hook(self):
        self._require_app()
        return self.hook

    def list_deliveries(self):
        self._require_app()
        return self.attempts

    def create_app(self, organization=None):
        """Serve the page on which a user accepts a manifest."""
        manifest, code = json.loads(request.form["manifest"]), secrets.token_hex()
        self.registrations.append((organization, manifest))
        self.callbacks += manifest.get("callback_urls", ())
        self._codes.add(code)
        return redirect(f"{manifest['redirect_url']}?code={code}&state={request.args['state']}")

    def convert_manifest(self, code):
        if code not in self._codes:
            abort_with_error(404, "Not Found")
        self._codes.remove(code)
        client = {"client_id": self.client_id, "client_secret": self.client_secret}
        return {
            **self._serialize_app(),
            **client,
            "pem": get_app_key_pem(),
            "webhook_secret": SECRET,
        }, 201

    def _serialize_app(self):
        return {
            "id": APP_ID,
            "slug": self.slug,
            "html_url": f"{self.url}/github-apps/{self.slug}",
            "permissions": self.permissions,
            "events": self.events,
        }

    def _list_installed_repositories(self, installation):
        return [
            item
            for item in list(self.repositories.values())
            if item.installed and not item.deleted and get_installation_id(item) == installation
        ]

    def _issue_token(self, token):
        text = f"ghs_{APP_ID}_{secrets.token_urlsafe(60)}.{secrets.token_urlsafe(20)}"
        self.tokens[text] = token
        return text

    def _require_token(self):
        credentials = request.authorization
        text = credentials and (credentials.token or credentials.password)
        token = self.tokens.get(text) if text not in self._expired else None
        if token and token.installation is not None:
            installation = self.installations.get(token.installation)
            token = installation and not installation.suspended_at and token
        return token or abort_with_error(401, "Bad credentials")

    def _require_app(self):
        try:
            key = jwt.Key.load(get_app_key().public_key(), "RS256")
            claims = jwt.decode(request.authorization.token, key, ["RS256"])
        except jwt.InvalidTokenError, AttributeError:
            abort_with_error(401, "A JSON web token could not be decoded")
        if str(claims["iss"]) != str(APP_ID) or claims["exp"] - claims["iat"] > 660:
            abort_with_error(401, "Bad credentials")
