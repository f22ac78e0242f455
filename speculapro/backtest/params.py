"""A rule's parameters one by one, those inside maps too."""

from collections.abc import Mapping
from typing import Any

Keys = tuple[str, ...]  # a parameter's name, and the keys that lead into it


def leaves(params: Mapping[str, Any], keys: Keys = ()) -> dict[Keys, Any]:
    found: dict[Keys, Any] = {}
    for key, value in params.items():
        found |= leaves(value, (*keys, key)) if isinstance(value, dict) else {(*keys, key): value}
    return found


def with_values(params: Mapping[str, Any], values: Mapping[Keys, Any], keys: Keys = ()) -> dict[str, Any]:
    return {
        key: with_values(value, values, (*keys, key))
        if isinstance(value, dict)
        else values.get((*keys, key), value)
        for key, value in params.items()
    }
