"""Why a request was refused, in the one shape that every route answers with."""

from typing import Annotated, Any

import msgspec
from aiohttp import web
from msgspec import Meta

from speculapro.base import errors

# The first that fits.
_STATUSES = {
    errors.ConfigError: None,  # the operator's to mend, and not the caller's to read
    errors.RevisionNeeded: (428, "precondition_required"),
    errors.TooLarge: (413, "too_large"),
    errors.Invalid: (400, "invalid"),
    errors.NotSignedIn: (401, "unauthorized"),
    errors.Forbidden: (403, "forbidden"),
    errors.NotFound: (404, "not_found"),
    errors.Stale: (412, "precondition_failed"),
    errors.Conflict: (409, "conflict"),
    errors.Unavailable: (503, "unavailable"),
}


class Fault(msgspec.Struct):
    """One thing wrong with a request."""

    message: str
    field: Annotated[str | None, Meta(description="Such as amount or counterparty.identifier.")] = None
    index: Annotated[int | None, Meta(description="The record's place in the array, from 0.")] = None


class Problem(msgspec.Struct, omit_defaults=True):
    """Why a request was refused."""

    error: Annotated[str, Meta(description="A fixed code, such as invalid_record.")]
    message: str
    faults: list[Fault] = []


class Refusal(Exception):
    def __init__(self, status: int, code: str, message: str, **details: Any) -> None:
        super().__init__(message)
        self.status, self.code, self.message, self.details = status, code, message, details


def as_refusal(error: Exception) -> Refusal | None:
    """None if the fault is not the caller's."""
    if isinstance(error, Refusal):
        return error
    if isinstance(error, web.HTTPException):
        return Refusal(
            error.status, error.reason.lower().replace(" ", "_"), "GET /openapi.json lists the routes"
        )
    known = next((told for kind, told in _STATUSES.items() if isinstance(error, kind)), None)
    return Refusal(*known, str(error)) if known else None
