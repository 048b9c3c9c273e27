"""The authorization-code flow with PKCE, in the parts that both forges share."""

import secrets
from base64 import urlsafe_b64encode
from hashlib import sha256
from typing import NamedTuple
from urllib.parse import urlencode

from flask import abort, redirect, request


class Authorization(NamedTuple):
    login: str
    redirect_uri: str
    challenge: str | None


class OAuth:
    """Its route names are authorize, exchange_code and get_own_user."""

    client_id = "the-client"
    client_secret = "the-secret-of-the-client"

    def __init__(self):
        self.signed_in = None  # The browser user's login. None denies authorization.
        self.callbacks = []
        self.user_tokens = {}  # Token to login.
        self._authorizations = {}  # By code.

    def register_oauth_client(self, url):
        """Register the callback of the bot at `url`, and return its sign-in variables."""
        self.callbacks.append(f"{url}/sign-in/{self.name}/callback")
        prefix = f"LOCALIZER_{self.name.upper()}_CLIENT"
        return {
            "LOCALIZER_URL": url,
            f"{prefix}_ID": self.client_id,
            f"{prefix}_SECRET": self.client_secret,
        }

    def authorize(self):
        arguments = request.args
        callback = arguments.get("redirect_uri")
        if arguments.get("client_id") != self.client_id or callback not in self.callbacks:
            abort(400, "The client or its redirect URI is not registered.")
        if error := self._find_authorization_error(arguments):
            result = {"error": error}
        else:
            result = {"code": secrets.token_hex(10)}
            challenge = arguments.get("code_challenge")
            self._authorizations[result["code"]] = Authorization(
                self.signed_in, callback, challenge
            )
        state = {"state": arguments["state"]} if "state" in arguments else {}
        return redirect(f"{callback}?{urlencode(result | state)}")

    def exchange_code(self):
        submitted = request.values
        client = submitted.get("client_id"), submitted.get("client_secret")
        if client != (self.client_id, self.client_secret):
            return self._reject_exchange("client")
        authorization = self._authorizations.pop(submitted.get("code"), None)
        if not authorization or authorization.challenge != _compute_challenge(
            submitted.get("code_verifier")
        ):
            return self._reject_exchange("code")
        if submitted.get("redirect_uri") != authorization.redirect_uri:
            return self._reject_exchange("redirect_uri")
        return self._issue_user_token(authorization.login)

    def _find_authorization_error(self, arguments):
        if "code_challenge" in arguments and arguments.get("code_challenge_method") != "S256":
            return "invalid_request"
        return None if self.signed_in else "access_denied"

    def _reject_exchange(self, invalid_field):
        raise NotImplementedError

    def _issue_user_token(self, login):
        raise NotImplementedError

    def _find_token_user(self):
        return self.user_tokens.get(request.authorization and request.authorization.token)


def _compute_challenge(verifier):
    return verifier and urlsafe_b64encode(sha256(verifier.encode()).digest()).decode().rstrip("=")
