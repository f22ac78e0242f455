"""Just enough of protobuf's text format to read the CEL conformance files without their schema."""

import codecs
import re
from collections import defaultdict, deque

_TOKEN = re.compile(r"""#.*|"(?:\\.|[^"\\])*"|'(?:\\.|[^'\\])*'|\[[\w./]+\]|[\w.+-]+|\S""")
_ESCAPE = re.compile(r"\\u(\w{4})|\\U(\w{8})|\\.")


def parse(text):
    """Every field is a list: of messages, of bytes for quoted values, or of str for bare ones."""
    return _message(deque(token for token in _TOKEN.findall(text + "\n}") if token[0] != "#"))


def _message(tokens):
    fields = defaultdict(list)
    while (name := tokens.popleft()) != "}":
        if name in ",;":
            continue
        if tokens[0] == ":":
            tokens.popleft()
        fields[name].append(_value(tokens))
    return dict(fields)


def _value(tokens):
    if tokens[0][0] not in "\"'":
        return _message(tokens) if (token := tokens.popleft()) == "{" else token
    joined = b""
    while tokens[0][0] in "\"'":
        joined += codecs.escape_decode(_ESCAPE.sub(_for_python, tokens.popleft()[1:-1]).encode())[0]
    return joined


def _for_python(escape):
    if digits := escape[1] or escape[2]:
        return "".join(f"\\x{byte:02x}" for byte in chr(int(digits, 16)).encode())
    return "?" if escape[0] == "\\?" else escape[0]
