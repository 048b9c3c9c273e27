"""The reply's schema and validation. A reply holds only numbers and a flag, never text."""

import json
import re
from contextlib import suppress
from typing import Annotated, Any

from pydantic import BaseModel, BeforeValidator, Field, StrictBool, StrictInt, ValidationError

from localizer.llm.prompt import MAX_PICKS

_REASONING = re.compile(r"(?s).*</think>")
_MAX_OBJECTS = 200


def _convert_fraction(value: object) -> object:
    """Without a schema, some models give a probability, not a percentage."""
    return round(100 * value) if isinstance(value, float) and 0 <= value <= 1 else value


def _convert_number(pick: object) -> object:
    return {"candidate": pick} if isinstance(pick, int) else pick


class Pick(BaseModel):
    candidate: StrictInt
    line: StrictInt | None = None


class Reply(BaseModel):
    is_defect: StrictBool
    ranking: list[Annotated[Pick, BeforeValidator(_convert_number)]]
    confidence: Annotated[StrictInt, Field(ge=0, le=100), BeforeValidator(_convert_fraction)]


def build_reply_schema(candidate_count: int) -> dict[str, Any]:
    """Use only the keywords that both OpenAI's strict mode and llama.cpp's grammars enforce."""

    def build_object(**properties: object) -> dict[str, Any]:
        closed = {"required": list(properties), "additionalProperties": False}
        return {"type": "object", "properties": properties, **closed}

    def build_integer(minimum: int, maximum: int) -> dict[str, Any]:
        return {"type": "integer", "minimum": minimum, "maximum": maximum}

    line = {"anyOf": [build_integer(1, 9_999_999), {"type": "null"}]}
    pick = build_object(candidate=build_integer(1, candidate_count), line=line)
    return build_object(
        is_defect={"type": "boolean"},
        ranking={"type": "array", "items": pick, "minItems": 1, "maxItems": MAX_PICKS},
        confidence=build_integer(0, 100),
    )


def parse_reply(text: str, candidate_count: int) -> Reply | None:
    """Return the last valid object in `text`, which can also hold reasoning or a code fence."""
    reasoning = _REASONING.match(text)
    text = text[reasoning.end() if reasoning else 0 :]
    if "<think>" in text:  # The reasoning was truncated, so any object in it is a draft.
        return None
    for match in reversed(list(re.finditer(r"\{", text))[-_MAX_OBJECTS:]):
        with suppress(ValidationError, ValueError, RecursionError):
            reply = Reply.model_validate(json.JSONDecoder().raw_decode(text, match.start())[0])
            is_in_range = all(1 <= pick.candidate <= candidate_count for pick in reply.ranking)
            return reply if is_in_range and (reply.ranking or not reply.is_defect) else None
    return None
