"""The GitHub-specific parts of the OAuth flow."""

import secrets
from urllib.parse import urlencode

from flask import Response, request

from tests.support.fake_forge import abort_with_error

_ERRORS = {
    "client": "incorrect_client_credentials",
    "code": "bad_verification_code",
    "redirect_uri": "redirect_uri_mismatch",
}


class SignInRoutes:
    def get_own_user(self):
        login = self._find_token_user() or abort_with_error(401, "Bad credentials")
        return {**self.serialize_user(login), "user_view_type": "private"}

    def _reject_exchange(self, invalid_field):
        return _build_response(
            error=_ERRORS[invalid_field], error_description=f"The {invalid_field} is incorrect."
        )

    def _issue_user_token(self, login):
        token = f"ghu_{secrets.token_hex(18)}"
        self.user_tokens[token] = login
        return _build_response(
            access_token=token,
            expires_in=28800,
            refresh_token=f"ghr_{secrets.token_hex(38)}",
            refresh_token_expires_in=15897600,
            scope="",
            token_type="bearer",
        )


def _build_response(**fields):
    """Return status 200, as GitHub does even for an error."""
    if "application/json" in request.headers.get("Accept", ""):
        return fields
    return Response(urlencode(fields), mimetype="application/x-www-form-urlencoded")
