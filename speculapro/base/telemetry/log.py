"""One line per event on standard error, as logfmt or JSON."""

import json
import logging
import re
import sys
import time
from collections.abc import Hashable
from contextlib import suppress
from datetime import UTC, datetime

_MAX_VALUE_CHARS = 4000
_BARE_VALUE = re.compile(r"[\w.:/@+,-]+", re.ASCII)
_URL_PASSWORD = re.compile(r"(://[^\s:/@]*:)\S+@")

_format = "logfmt"
_context: dict[str, object] = {}


def configure(log_format: str, **context: object) -> None:
    """Choose the format, and the fields that end every line. Libraries' warnings take the same form."""
    global _format, _context
    _format, _context = log_format, context
    logging.basicConfig(level=logging.WARNING, handlers=[_LibraryHandler()], force=True)


def info(msg: str, /, **fields: object) -> None:
    _write("INFO", msg, fields)


def warn(msg: str, /, **fields: object) -> None:
    _write("WARN", msg, fields)


def error(msg: str, /, **fields: object) -> None:
    _write("ERROR", msg, fields)


def describe(failure: BaseException) -> str:
    """An exception on one line, with any password in a URL hidden."""
    text = " ".join(str(failure).split())
    name = type(failure).__name__
    return _URL_PASSWORD.sub(r"\1***@", f"{name}: {text}" if text else name)


class Throttle:
    """Lets each kind of line through once per interval."""

    _MAX_KEYS = 1000

    def __init__(self, interval_s: float = 10.0) -> None:
        self._interval_s = interval_s
        self._allowed_at: dict[Hashable, float] = {}

    def allows(self, key: Hashable) -> bool:
        now = time.monotonic()
        if now < self._allowed_at.get(key, 0.0):
            return False
        if len(self._allowed_at) >= self._MAX_KEYS:
            self._allowed_at.clear()
        self._allowed_at[key] = now + self._interval_s
        return True


class _LibraryHandler(logging.Handler):
    def __init__(self) -> None:
        super().__init__()
        self._throttle = Throttle()

    def emit(self, record: logging.LogRecord) -> None:
        if self._throttle.allows((record.name, record.levelno, str(record.msg))):
            failure = record.exc_info[1] if record.exc_info else None
            fields: dict[str, object] = {"source": record.name} | ({"err": failure} if failure else {})
            _write("ERROR" if record.levelno >= logging.ERROR else "WARN", record.getMessage(), fields)


def _write(level: str, msg: str, fields: dict[str, object]) -> None:
    now = datetime.now(UTC).isoformat(timespec="milliseconds").replace("+00:00", "Z")
    entry = {"time": now, "level": level, "msg": msg, **fields, **_context}
    plain = {key: _plain(value) for key, value in entry.items()}
    if _format == "json":
        line = json.dumps(plain)
    else:
        line = " ".join(f"{key}={_quoted(value)}" for key, value in plain.items())
    # One write, so that workers' lines do not interleave. A closed log must not stop the work.
    with suppress(OSError):
        sys.stderr.write(line + "\n")
        sys.stderr.flush()


def _plain(value: object) -> str | int | float:
    if isinstance(value, int | float):
        return value
    return (describe(value) if isinstance(value, BaseException) else str(value))[:_MAX_VALUE_CHARS]


def _quoted(value: str | int | float) -> str:
    return value if isinstance(value, str) and _BARE_VALUE.fullmatch(value) else json.dumps(value)
