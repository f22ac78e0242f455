"""Reading one setting's text as a checked value."""

import os
import re
from collections.abc import Mapping
from difflib import get_close_matches
from ipaddress import IPv4Network, IPv6Network, ip_network
from pathlib import Path

from speculapro.base.errors import ConfigError
from speculapro.base.settings.names import DEFAULTS, KNOWN_NAMES, SECRETS

_UNIT_S = {"ms": 0.001, "s": 1, "m": 60, "h": 3600, "d": 86400}
_DURATION_PART = r"(\d{1,9}(?:\.\d+)?)(ms|s|m|h|d)"
_REDIS_URL = (
    r"rediss?://([^/?#\[\]]*@)?([\w.-]+|\[[0-9A-Fa-f:.]+\])(:[1-5]?\d{1,4}|:6[0-5]\d{3})?(/\d*)?|unix://.+"
)

Address = tuple[str, int]
Network = IPv4Network | IPv6Network


def read_env_file(path: Path) -> dict[str, str]:
    from dotenv.parser import parse_stream

    try:
        with path.open(encoding="utf-8-sig") as stream:
            bindings = list(parse_stream(stream))
    except OSError as error:
        raise ConfigError(f"config: cannot read {path}: {error.strerror}") from None
    except UnicodeDecodeError:
        raise ConfigError(f"config: {path} is not UTF-8 text; save it as UTF-8") from None
    values = {}
    for key, value, (text, line), malformed in bindings:
        if malformed or (key is not None and value is None) or "\0" in text:
            line += text[: len(text) - len(text.lstrip())].count("\n")
            raise ConfigError(f"config: {path}:{line}: expected NAME=value")
        if key is not None and value is not None:
            values[key] = value
    return values


def parse_duration_s(text: str) -> float | None:
    """Seconds in `250ms`, `30m` or `1h30m`; None if it is not a duration."""
    text = text.lower().replace(" ", "")
    if not re.fullmatch(f"(?:{_DURATION_PART})+", text):
        return None
    return sum(float(number) * _UNIT_S[unit] for number, unit in re.findall(_DURATION_PART, text))


class SettingsReader:
    def __init__(self, env: Mapping[str, str]) -> None:
        self._env = env

    def text(self, name: str) -> str:
        value = self._env.get(name, "").strip()
        path = self._env.get(f"{name}_FILE", "").strip() if name in SECRETS else ""
        if not path:
            return value or DEFAULTS[name]
        if value:
            raise ConfigError(f"config: set {name} or {name}_FILE, not both")
        try:
            value = Path(path).read_text(encoding="utf-8-sig").strip()
        except OSError as error:
            raise ConfigError(f"config: {name}_FILE: cannot read {path}: {error.strerror}") from None
        except UnicodeDecodeError:
            raise ConfigError(f"config: {name}_FILE: {path} is not UTF-8 text") from None
        if not value:
            raise ConfigError(f"config: {name}_FILE: {path} is empty")
        return value

    def refusal(self, name: str, must: str) -> ConfigError:
        got = "" if name in SECRETS else f", got {_shown(self.text(name))}"
        return ConfigError(f"config: {name} must be {must}{got}")

    def choice(self, name: str, *choices: str) -> str:
        for choice in choices:
            if self.text(name).lower() == choice.lower():
                return choice
        raise self.refusal(name, "one of " + ", ".join(filter(None, choices)))

    def flag(self, name: str) -> bool:
        return self.choice(name, "true", "false", "yes", "no", "1", "0") in ("true", "yes", "1")

    def integer(self, name: str, least: int, most: int) -> int:
        if not re.fullmatch(r"\d{1,9}", self.text(name)) or not least <= int(self.text(name)) <= most:
            raise self.refusal(name, f"a whole number from {least} to {most}")
        return int(self.text(name))

    def duration_s(self, name: str, least: str, most: str) -> float:
        seconds = parse_duration_s(self.text(name))
        if seconds is None:
            raise self.refusal(name, f"a duration with its unit, such as {DEFAULTS[name]}")
        if seconds < (parse_duration_s(least) or 0):
            raise self.refusal(name, f"at least {least}")
        if seconds > (parse_duration_s(most) or 0):
            raise self.refusal(name, f"at most {most}")
        return seconds

    def file(self, name: str) -> str:
        path = self.text(name)
        if path and not os.access(path, os.R_OK):
            raise self.refusal(name, "a readable file")
        return path

    def topic(self, name: str) -> str:
        if not re.fullmatch(r"[A-Za-z0-9._-]{0,249}", self.text(name)):
            raise self.refusal(name, "made of letters, digits, dots, dashes and underscores")
        return self.text(name)

    def database_url(self, name: str) -> str:
        url = self.text(name)
        if url and not re.match(r"postgres(ql)?://|\w+ *=", url):
            raise self.refusal(name, "a URL such as postgresql://user:password@host/database")
        return url

    def redis_url(self, name: str) -> str:
        url = self.text(name)
        if url and not re.fullmatch(_REDIS_URL, url):
            raise self.refusal(name, "like redis://user:password@host:6379/0, with the password URL-encoded")
        return url

    def origin(self, name: str) -> str:
        url = self.text(name).lower().removesuffix("/")
        if url and not re.fullmatch(r"https?://([\w.-]+|\[[0-9a-f:.]+\])(:\d{1,5})?", url):
            raise self.refusal(name, "like https://monitoring.bank.example, with no path")
        return url

    def address(self, name: str) -> Address:
        return _address(name, self.text(name))

    def addresses(self, name: str) -> tuple[Address, ...]:
        return tuple(_address(name, part) for part in self.text(name).replace(",", " ").split())

    def networks(self, name: str) -> tuple[Network, ...]:
        try:
            return tuple(ip_network(part) for part in self.text(name).replace(",", " ").split())
        except ValueError:
            raise self.refusal(name, "addresses or ranges, such as 10.20.0.0/16, 127.0.0.1") from None


def _shown(value: str) -> str:
    return value[:80] if value.isprintable() else repr(value[:80])


def _address(name: str, text: str) -> Address:
    match = re.fullmatch(r"(?:\[([0-9A-Fa-f:.]+)\]|([\w.-]*)):(\d{1,5})", text)
    if not match or int(match[3]) > 65535:
        # What comes before an @ may be a password.
        raise ConfigError(f"config: {name} must be host:port, got {_shown(text.rpartition('@')[2])}")
    return match[1] or match[2], int(match[3])


def unknown_names(env: Mapping[str, str]) -> tuple[str, ...]:
    warnings = []
    for name in env:
        if name.upper().startswith("SP_") and name not in KNOWN_NAMES and not name.startswith("SP_TEST_"):
            hint = "".join(f"; did you mean {n}?" for n in get_close_matches(name.upper(), KNOWN_NAMES, 1))
            warnings.append(f"{_shown(name)} is not a setting{hint}")
    return tuple(warnings)
