"""Calls a use case with what a request holds. Its signature says what that may be."""

import inspect
from collections.abc import Callable, Iterable, Mapping
from datetime import datetime
from typing import Annotated, Any, NamedTuple, NewType, get_args, get_origin, get_type_hints
from uuid import UUID

import msgspec
import psycopg

from speculapro.backtest.jobs import DatabaseUrl
from speculapro.base.errors import Invalid
from speculapro.base.text import checked_text
from speculapro.base.times import parse_time
from speculapro.deliveries.addresses import AllowedRanges
from speculapro.workspace.access.requester import Requester

SessionToken = NewType("SessionToken", str)
_SUPPLIED = (DatabaseUrl, SessionToken, AllowedRanges)  # by the console, and never by a request
_Time = Annotated[
    str, msgspec.Meta(description="An ISO 8601 date or time, or a duration such as 24h or 30d.")
]
_AHEAD = ("starts_at", "expires_at")  # a duration counts forward from now


class Input(NamedTuple):
    name: str
    type: Any
    default: Any


class Binding:
    def __init__(self, use_case: Callable[..., Any]) -> None:
        types = get_type_hints(use_case)
        self._use_case = use_case
        self.name = f"{use_case.__module__.rpartition('.')[2]}_{use_case.__name__}"
        self.description = inspect.getdoc(use_case) or ""
        self.answer = types["return"]
        self._filters: dict[str, type[msgspec.Struct]] = {}  # their fields are sent one by one
        self._supplied: dict[str, Any] = {}
        inputs = []
        for name, parameter in list(inspect.signature(use_case).parameters.items())[1:]:
            if types[name] in _SUPPLIED:
                self._supplied[name] = types[name]
            elif inspect.isclass(types[name]) and issubclass(types[name], msgspec.Struct):
                self._filters[name] = types[name]
                inputs += [
                    Input(each.name, each.type, each.default) for each in msgspec.structs.fields(types[name])
                ]
            else:
                default = msgspec.NODEFAULT if parameter.default is parameter.empty else parameter.default
                inputs.append(Input(name, types[name], default))
        self._times = {each.name for each in inputs if datetime in (each.type, *get_args(each.type))}
        self.inputs = {each.name: each._replace(type=_as_sent(each.type)) for each in inputs}

    def takes_several(self, name: str) -> bool:
        kind = self.inputs[name].type if name in self.inputs else None
        return any(get_origin(each) is list for each in (kind, *get_args(kind)))

    def struct(self, names: Iterable[str], *more: Input) -> type[msgspec.Struct]:
        """Of some of its inputs, to check and to describe them."""
        fields = [*(self.inputs[name] for name in names), *more]
        title = self.name.title().replace("_", "")
        return msgspec.defstruct(title, fields, kw_only=True, forbid_unknown_fields=True)

    async def call(self, by: Requester, given: Mapping[str, Any], supplied: Mapping[Any, object]) -> Any:
        """`given` has every input, and may have a `reason`."""
        arguments = {name: given[name] for name in self.inputs}
        if (reason := given.get("reason", "")).strip():
            actor = msgspec.structs.replace(by.actor, reason=checked_text("reason", reason))
            by = msgspec.structs.replace(by, actor=actor)
        for name in self._times:
            if arguments[name] is not None:
                arguments[name] = parse_time(
                    name, arguments[name], by.workspace.timezone, ahead=name in _AHEAD
                )
        for name, shape in self._filters.items():
            arguments[name] = shape(**{field: arguments.pop(field) for field in shape.__struct_fields__})
        try:
            result = self._use_case(
                by, **arguments, **{name: supplied[kind] for name, kind in self._supplied.items()}
            )
            return await result if inspect.isawaitable(result) else result
        except (psycopg.DataError, psycopg.errors.CheckViolation, UnicodeEncodeError) as error:
            raise Invalid("a value cannot be stored: ", str(error).partition("\n")[0]) from None


def from_texts(texts: Mapping[str, Any], shape: type[msgspec.Struct]) -> dict[str, Any]:
    try:
        return msgspec.structs.asdict(msgspec.convert(texts, shape, strict=False))
    except (msgspec.ValidationError, UnicodeError) as error:
        raise Invalid(str(error)) from None


def _as_sent(hint: Any) -> Any:
    """A use case reads an ID itself, to take a prefix and to say what is wrong."""
    if get_origin(hint) is Iterable:
        return list[get_args(hint)]  # type: ignore[misc]
    return {str | UUID: str, datetime: _Time, datetime | None: _Time | None}.get(hint, hint)
