"""Makes a route of a use case. Its signature says what a request holds, and what comes back."""

import inspect
import re
from collections.abc import Callable, Iterable
from datetime import datetime
from typing import Annotated, Any, get_args, get_origin, get_type_hints
from uuid import UUID

import msgspec
import psycopg

from speculapro.base.errors import Invalid
from speculapro.roles.api import waiting
from speculapro.roles.api.answers import MAX_BODY_BYTES, Refusal
from speculapro.roles.api.call import Call
from speculapro.roles.api.openapi import Route
from speculapro.services.postgres.listing import Listing, Page
from speculapro.workspace.access import keys
from speculapro.workspace.access.requester import Actor

_LIMIT_S = 10.0
_PAGING = [("limit", int, 100), ("cursor", str | None, None)]
_REFUSALS = {
    400: "An input is missing, unknown or wrong.",
    403: "Not allowed.",
    404: "Not found.",
    409: "Not in this state.",
    413: f"The body is over {MAX_BODY_BYTES >> 20} MiB.",
}
_Moment = Annotated[datetime, msgspec.Meta(tz=True)]
_Input = tuple[str, Any, Any]  # its name, type and default


def calling(address: str, use_case: Callable[..., Any], summary: str, status: int = 200) -> dict[str, Route]:
    """Parameters that are not parts of the path come from a GET's query, or else from a JSON object."""
    bound = _Binding(address, use_case)
    answer = (status, bound.answer, "Done.")
    body, query = (None, bound.sent) if bound.only_reads else (bound.sent, None)
    return {address: Route(bound.name, summary, bound.handle, answer, body, _REFUSALS, query)}


class _Binding:
    def __init__(self, address: str, use_case: Callable[..., Any]) -> None:
        types = get_type_hints(use_case)
        self._use_case = use_case
        self.name = f"{use_case.__module__.rpartition('.')[2]}_{use_case.__name__}"
        self._filters: dict[str, type[msgspec.Struct]] = {}  # their fields are sent one by one
        self.only_reads = address.startswith("GET ")
        self.answer = types["return"]
        inputs: list[_Input] = []
        for name, parameter in list(inspect.signature(use_case).parameters.items())[1:]:
            if self.only_reads and inspect.isclass(types[name]) and issubclass(types[name], msgspec.Struct):
                self._filters[name] = types[name]
                inputs += [
                    (each.name, each.type, each.default) for each in msgspec.structs.fields(types[name])
                ]
            else:
                default = msgspec.NODEFAULT if parameter.default is parameter.empty else parameter.default
                inputs.append((name, _as_sent(types[name]), default))
        parts = set(re.findall(r"{(\w+)}", address))
        if strangers := parts - {name for name, *_ in inputs}:
            raise TypeError(f"{address}: {use_case.__name__} has no parameter {', '.join(sorted(strangers))}")
        self._is_listing = get_origin(self.answer) is Listing
        if self._is_listing:
            inputs += _PAGING
            self.answer = _of(Page, self.answer)
        if not self.only_reads:
            inputs.append(("reason", str, ""))
        title = self.name.title().replace("_", "")
        self._path = _struct(title, [each for each in inputs if each[0] in parts])
        self.sent = _struct(title, [each for each in inputs if each[0] not in parts])

    async def handle(self, call: Call) -> object:
        caller, given = await call.caller(), await self._given(call)
        actor = Actor(f"key {keys.prefix_of(call.key)}", given.pop("reason", ""), is_person=False)
        paging = [given.pop(name) for name, *_ in _PAGING if self._is_listing]
        for name, shape in self._filters.items():
            given[name] = shape(**{field: given.pop(field) for field in shape.__struct_fields__})

        async def run() -> object:
            async with call.backend.requester(caller, actor) as by:
                result = self._use_case(by, **given)
                result = await result if inspect.isawaitable(result) else result
                return await result.page(*paging) if self._is_listing else result

        try:
            return await waiting.finish_by(run(), waiting.now() + _LIMIT_S)
        except (psycopg.DataError, psycopg.errors.CheckViolation) as error:  # no use sending it again
            raise Invalid("a value cannot be stored: ", str(error).partition("\n")[0]) from None

    async def _given(self, call: Call) -> dict[str, Any]:
        query = call.request.query
        if len(query) > (len(set(query)) if self.only_reads else 0):
            raise Invalid("give each input once: in the query of a GET, and otherwise in the body")
        try:
            path = msgspec.convert(dict(call.request.match_info), self._path, strict=False)
            if self.only_reads:
                sent = msgspec.convert(dict(query), self.sent, strict=False)
            else:
                sent = msgspec.json.decode(await call.body() or b"{}", type=self.sent)
            given = msgspec.structs.asdict(path) | msgspec.structs.asdict(sent)
            texts = {**query, **call.request.match_info}
            for name, value in given.items():
                if isinstance(value, datetime):  # strictly, or 2026 would be seconds since 1970
                    msgspec.convert({name: texts.get(name, value)}, _struct("Time", [(name, _Moment, None)]))
        except msgspec.ValidationError as error:
            raise Invalid(str(error)) from None
        except (msgspec.DecodeError, UnicodeError) as error:
            raise Refusal(400, "invalid_json", f"the body is not valid JSON ({error})") from None
        return given


def _as_sent(hint: Any) -> Any:
    if hint == str | UUID:  # the use case reads the text itself, to say what is wrong with it
        return str
    return _of(list, hint) if get_origin(hint) is Iterable else hint


def _of(container: Any, hint: Any) -> Any:
    """The same items in another container."""
    return container[get_args(hint)]


def _struct(title: str, inputs: list[_Input]) -> type[msgspec.Struct]:
    return msgspec.defstruct(title, inputs, kw_only=True, forbid_unknown_fields=True)
