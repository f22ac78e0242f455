"""Calls of the Lua scripts in lua/. Each file's header gives its arguments and reply."""

from pathlib import Path

from speculapro.services.redis import Command, Script

_FOLDER = Path(__file__).with_name("lua")
_SHARED = (_FOLDER / "_marks.lua").read_bytes()
_SCRIPTS = {path.stem: Script(_SHARED + path.read_bytes()) for path in _FOLDER.glob("[a-z]*.lua")}


def script(name: str, prefix: bytes, *arguments: bytes | int) -> Command:
    return _SCRIPTS[name].call(prefix, *arguments)
