"""The GitLab-specific parts of the OAuth flow. The application has only the scope `read_user`."""

import secrets
import time

from flask import request


class SignInRoutes:
    def exchange_code(self):
        if request.values.get("grant_type") != "authorization_code":
            return {"error": "unsupported_grant_type"}, 400
        if request.authorization and "client_secret" in request.values:
            return {"error": "invalid_request"}, 400
        return super().exchange_code()

    def _find_authorization_error(self, arguments):
        if arguments.get("response_type") != "code":
            return "unsupported_response_type"
        if arguments.get("scope") != "read_user":
            return "invalid_scope"
        return super()._find_authorization_error(arguments)

    def _reject_exchange(self, invalid_field):
        error, status = (
            ("invalid_client", 401) if invalid_field == "client" else ("invalid_grant", 400)
        )
        return {"error": error, "error_description": f"The {invalid_field} is invalid."}, status

    def _issue_user_token(self, login):
        token = secrets.token_hex(32)
        self.user_tokens[token] = login
        return {
            "access_token": token,
            "token_type": "Bearer",
            "expires_in": 7200,
            "refresh_token": secrets.token_hex(32),
            "scope": "read_user",
            "created_at": int(time.time()),
        }
