"""GitHub's published descriptions of its REST API, its webhooks and its GraphQL."""

import json
from functools import cache
from pathlib import Path

import pytest
from graphql import build_client_schema
from jsonschema import Draft202012Validator
from openapi_core import Config, OpenAPI
from openapi_core.contrib.flask import FlaskOpenAPIRequest, FlaskOpenAPIResponse

NODE_MODULES = Path(__file__).parents[1] / "node_modules"
_DEFAULTS = {"integer": 1, "number": 1, "boolean": False, "null": None}
_FORMATS = {"date-time": "2024-01-01T00:00:00Z", "email": "test@example.com"}


def _load_spec(path):
    file = NODE_MODULES / "@octokit" / path
    if not file.exists():
        pytest.fail("Run scripts/test, which installs GitHub's API descriptions.", pytrace=False)
    return json.loads(file.read_bytes())


@cache
def _load_rest_spec():
    spec = _load_spec("openapi/generated/api.github.com.json")
    # GitHub's redirects and links use this route, but the spec omits it.
    by_id = {"name": "id", "in": "path", "required": True, "schema": {"type": "integer"}}
    by_name = spec["paths"]["/repos/{owner}/{repo}"]["get"]
    spec["paths"]["/repositories/{id}"] = {"get": {**by_name, "parameters": [by_id]}}
    return spec


@cache
def _load_webhook_spec():
    return _load_spec("openapi-webhooks/generated/api.github.com.json")


@cache
def load_graphql_schema():
    introspection = _load_spec("graphql-schema/schema.json")
    return build_client_schema(introspection.get("data", introspection), assume_valid=True)


@cache
def _create_validator(path):
    spec = {key: _load_rest_spec()[key] for key in ("openapi", "info", "components")}
    spec |= {"servers": [{"url": "/api/v3"}], "paths": {path: _load_rest_spec()["paths"][path]}}
    return OpenAPI.from_dict(spec, config=Config(spec_validator_cls=None))


def validate_rest(path, request, response=None):
    """Return the spec violations of `response` if it is given, or else of `request`."""
    wrapped = FlaskOpenAPIRequest(request)
    try:
        if response is None:
            _create_validator(path).validate_request(wrapped)
        else:
            _create_validator(path).validate_response(wrapped, FlaskOpenAPIResponse(response))
    except Exception as error:
        return [f"{request.method} {request.path}: {error!r} {error.__cause__}"]
    return []


def complete_response(path, method, status, values):
    """Return `values` with defaults for the other fields that the response schema requires."""
    response = _load_rest_spec()["paths"][path][method.lower()]["responses"][str(status)]
    return _fill_required(
        _load_rest_spec(), response["content"]["application/json"]["schema"], values
    )


def complete_payload(event, values):
    """Return `values` with defaults for the other fields that `event` requires, validated."""
    name = "-".join(filter(None, ["webhook", event, values.get("action")])).replace("_", "-")
    schema = {"$ref": f"#/components/schemas/{name}"}
    payload = _fill_required(_load_webhook_spec(), schema, values)
    Draft202012Validator({**schema, "components": _load_webhook_spec()["components"]}).validate(
        payload
    )
    return payload


def _fill_required(spec, schema, values=...):
    if not isinstance(values, dict | list) and values is not ...:
        return values
    schema = _resolve_schema(spec, schema, values)
    schema_type = _get_type(schema)
    if schema_type == "array":
        return (
            []
            if values is ...
            else [_fill_required(spec, schema["items"], item) for item in values]
        )
    if "enum" in schema:
        return schema["enum"][0]
    if schema_type == "string":
        return _FORMATS.get(schema.get("format"), "https://example.com/unused")
    if schema_type != "object":
        return _DEFAULTS[schema_type]
    values, properties = {} if values is ... else values, schema.get("properties", {})
    if properties and not schema.get("additionalProperties"):
        assert values.keys() <= properties.keys(), (
            f"undeclared: {values.keys() - properties.keys()}"
        )
    keys = dict.fromkeys([*values, *schema.get("required", ())])
    return {
        key: _fill_required(spec, properties.get(key, {}), values.get(key, ...)) for key in keys
    }


def _resolve_schema(spec, schema, values):
    """Resolve `$ref`, merge `allOf`, and select the `oneOf` or `anyOf` that matches `values`."""
    if "$ref" in schema:
        return _resolve_schema(
            spec, spec["components"]["schemas"][schema["$ref"].split("/")[-1]], values
        )
    if choices := schema.get("oneOf") or schema.get("anyOf"):
        choices = [_resolve_schema(spec, choice, values) for choice in choices]
        expected_type = {dict: "object", list: "array"}.get(type(values))
        return next(
            (choice for choice in choices if _get_type(choice) == expected_type), choices[0]
        )
    parts = [_resolve_schema(spec, part, values) for part in schema.get("allOf", ())]
    if not parts or _get_type(parts[0]) != "object":
        return parts[0] if parts else schema
    by_name = {}
    for part in parts:
        for name, field in part.get("properties", {}).items():
            by_name.setdefault(name, []).append(field)
    return {
        "properties": {name: {"allOf": fields} for name, fields in by_name.items()},
        "required": [name for part in parts for name in part.get("required", ())],
        "additionalProperties": any(part.get("additionalProperties") for part in parts),
    }


def _get_type(schema):
    schema_type = schema.get("type", "object")
    return (
        next((item for item in schema_type if item != "null"), "null")
        if type(schema_type) is list
        else schema_type
    )
