"""Reads YAML that people write into typed structs. Every complaint names the file and the line."""

import difflib
import io
import math
import re
import warnings
from collections.abc import Callable, Iterable
from functools import cache
from itertools import pairwise
from pathlib import Path
from typing import Any, TypeVar, cast

from msgspec import inspect
from ruamel.yaml import YAML
from ruamel.yaml.composer import Composer
from ruamel.yaml.error import MarkedYAMLError, YAMLError
from ruamel.yaml.nodes import MappingNode, Node, ScalarNode, SequenceNode
from ruamel.yaml.reader import ReaderError
from ruamel.yaml.representer import RoundTripRepresenter

from speculapro.base.errors import Invalid

T = TypeVar("T")
Keys = tuple[str | int, ...]  # the way to a value: keys of maps and positions in lists

MAX_BYTES = 1_000_000
MAX_DEPTH = 20
MAX_VALUES = 100_000  # counted after aliases are expanded
_ANY = inspect.AnyType()
_NUMBER = re.compile(r"-?(0|[1-9][0-9_]{0,30})?(\.[0-9_]*)?([eE][-+]?[0-9]+)?")
_DOCUMENT_MARKER = re.compile(r"^(?:---|\.\.\.)(?!\S)[ \t]*\r?\n?", re.MULTILINE)
_BOOLEANS = {"true": True, "yes": True, "on": True, "false": False, "no": False, "off": False}
_SHAPES: dict[type[Node], tuple[type[inspect.Type], ...]] = {
    MappingNode: (inspect.StructType, inspect.DictType),
    SequenceNode: (inspect.ListType, inspect.VarTupleType),
}
_type_info: Callable[[Any], inspect.Type] = cache(inspect.type_info)


class YamlError(Invalid):
    """The message starts with the file and, if there is one, the line."""


class _Refused(Exception):
    pass


class _Composer(Composer):
    _nesting = 0

    def compose_node(self, parent: Any, index: Any) -> Any:
        event = self.parser.peek_event()
        line = event.start_mark.line + 1
        # YAML reads `!a && b` as b with a tag and an anchor, which would drop half of a condition.
        if getattr(event, "ctag", None) is not None:
            raise _Refused(f"{line}: YAML misreads a value that starts with !; put quotes around it")
        if self._nesting > MAX_DEPTH:
            raise _Refused(f"{line}: values are nested more than {MAX_DEPTH} deep")
        self._nesting += 1
        node = super().compose_node(parent, index)
        self._nesting -= 1
        return node


def suggest(given: str, names: Iterable[str]) -> str:
    """The remedy for an unknown name."""
    names = list(names)
    nearest = difflib.get_close_matches(given.lower(), names, n=1, cutoff=0.5)
    return f"did you mean {nearest[0]}?" if nearest else f"use one of {', '.join(names)}"


def read_documents(path: Path) -> list["Document"]:
    """The file's documents, without the empty ones."""
    return parse_documents(read_text(path), str(path))


def read_text(path: Path) -> str:
    try:
        with path.open("rb") as file:
            content = file.read(MAX_BYTES + 1)
        if len(content) > MAX_BYTES:
            raise YamlError(f"{path}: the file is over {MAX_BYTES:,} bytes; split it")
        return content.decode("utf-8-sig")
    except OSError as error:
        raise YamlError(f"{path}: {error.strerror}") from None
    except UnicodeDecodeError:
        raise YamlError(f"{path}: the file is not UTF-8 text; save it as UTF-8") from None


def parse_documents(text: str, source: str) -> list["Document"]:
    yaml = YAML(typ="safe", pure=True)
    yaml.Composer = _Composer
    try:
        with warnings.catch_warnings(action="ignore"):
            roots = list(yaml.compose_all(text))
    except _Refused as error:
        raise YamlError(f"{source}:{error}") from None
    except MarkedYAMLError as error:
        line = error.problem_mark.line
        remedy = "check the indentation, and put quotes around text that has YAML's punctuation in it"
        if "'\\t'" in str(error.problem):
            remedy = "indent with spaces, not tabs"
        elif (at := text.rfind("\xa0", 0, error.problem_mark.index)) >= 0:
            number = text.count("\n", 0, at) + 1
            remedy = f"line {number} has a no-break space, as pasted from a web page; type a plain one"
        raise YamlError(f"{source}:{line + 1}: not valid YAML ({error.problem}); {remedy}") from None
    except ReaderError as error:
        line = text.count("\n", 0, error.position) + 1
        raise YamlError(f"{source}:{line}: not valid YAML ({str(error).splitlines()[0]})") from None
    except (YAMLError, AssertionError, ValueError, OverflowError) as error:
        raise YamlError(f"{source}: not valid YAML ({str(error).splitlines()[0]})") from None
    spans = _spans(text, roots)
    return [
        Document(source, root, text, span)
        for root, span in zip(roots, spans, strict=False)
        if not _is_null(root)
    ]


def _spans(text: str, roots: list[Node]) -> list[slice]:
    """Where each document is, with its comments. What parts it from the next belongs to neither."""
    spans, start = [], 0
    for at, following in pairwise([*(root.start_mark.index for root in roots), len(text)]):
        markers = list(_DOCUMENT_MARKER.finditer(text, at, following))
        spans.append(slice(start, markers[0].start() if markers else following))
        start = markers[-1].end() if markers else following
    return spans


class _Representer(RoundTripRepresenter):
    def represent_text(self, text: str) -> Any:
        # A block keeps a condition's lines, but only double quotes can spell out a control character.
        style = '"' if not text.replace("\n", "").isprintable() else "|" if "\n" in text else None
        return self.represent_scalar("tag:yaml.org,2002:str", text, style)


_Representer.add_representer(str, _Representer.represent_text)


def dump_yaml(document: object) -> str:
    yaml = YAML()
    yaml.Representer = _Representer
    yaml.width = 10**6  # folding a condition makes it harder to edit
    text = io.StringIO()
    yaml.dump(document, text)
    return text.getvalue()


class Document:
    def __init__(self, source: str, root: Node, whole_text: str, span: slice) -> None:
        self.source = source
        self.text = whole_text[span].replace("\r\n", "\n").rstrip("\n") + "\n"
        self._whole_text = whole_text
        self._root = root
        self._lines: dict[Keys, int] = {(): root.start_mark.line + 1}
        self._scalars: dict[Keys, ScalarNode] = {}
        self._values = 0

    def convert(self, kind: type[T]) -> T:
        """Build `kind`: structs, dicts, lists, tuples, str, int, float, bool, Literal, Any and their unions.

        A str keeps the text as it was typed, so 007 and NO stay what they are.
        """
        self._values = 0
        return cast(T, self._read(self._root, _type_info(kind), ()))

    def place(self, *keys: str | int) -> str:
        """file:line of a converted value, or of the nearest one around it."""
        while keys not in self._lines:
            keys = keys[:-1]
        return f"{self.source}:{self._lines[keys]}"

    def error(self, keys: Keys, message: str, up_to: str = "") -> YamlError:
        """`up_to` is the start of a text value, as far as the character at fault."""
        if up_to and keys in self._scalars:
            return YamlError(f"{self.source}:{self._line_within(self._scalars[keys], up_to)}: {message}")
        return YamlError(f"{self.place(*keys)}: {message}")

    def _line_within(self, node: ScalarNode, up_to: str) -> int:
        """YAML folds lines and drops quotes, so the value's visible characters are sought in turn."""
        written = self._whole_text[node.start_mark.index : node.end_mark.index]
        at = written.find("\n") if node.style in ("|", ">") else -1
        for char in "".join(up_to.split()):
            at = max(at, written.find(char, at + 1))
        return int(node.start_mark.line) + 1 + written.count("\n", 0, at + 1)

    def _read(self, node: Node, kind: inspect.Type, keys: Keys) -> Any:
        self._lines.setdefault(keys, node.start_mark.line + 1)
        self._count(keys)
        if isinstance(kind, inspect.UnionType):
            kind = _member_for(node, kind)
        if isinstance(node, MappingNode) and isinstance(kind, inspect.StructType):
            return self._struct(node, kind, keys)
        if isinstance(node, MappingNode) and isinstance(kind, inspect.DictType | inspect.AnyType):
            inner = getattr(kind, "value_type", _ANY)
            return {key: self._read(value, inner, (*keys, key)) for key, value in self._pairs(node, keys)}
        if isinstance(node, SequenceNode) and isinstance(kind, (*_SHAPES[SequenceNode], inspect.AnyType)):
            inner = getattr(kind, "item_type", _ANY)
            items = [self._read(item, inner, (*keys, at)) for at, item in enumerate(node.value)]
            return tuple(items) if isinstance(kind, inspect.VarTupleType) else items
        if isinstance(node, ScalarNode):
            return self._scalar(node, kind, keys)
        raise self.error(keys, f"{_name(keys)} must be {_describe(kind)}")

    def _count(self, keys: Keys) -> None:
        """Aliases can make a small file endless."""
        self._values += 1
        if len(keys) > MAX_DEPTH:
            raise self.error(keys, f"values are nested more than {MAX_DEPTH} deep")
        if self._values > MAX_VALUES:
            raise self.error((), f"the document has more than {MAX_VALUES:,} values; split it")

    def _pairs(self, node: MappingNode, keys: Keys) -> Iterable[tuple[str, Node]]:
        pairs: dict[str, Node] = {}
        for key, value in node.value:
            at = f"{self.source}:{key.start_mark.line + 1}"
            if not isinstance(key, ScalarNode):
                raise YamlError(f"{at}: a key must be plain text; put quotes around text that starts with {{")
            if key.value in pairs:
                raise YamlError(f"{at}: {key.value!r} is given twice; remove one, or part documents with ---")
            pairs[self._storable(key.value, keys)] = value
            self._lines[(*keys, key.value)] = key.start_mark.line + 1
        if merged := pairs.pop("<<", None):
            for base in merged.value if isinstance(merged, SequenceNode) else [merged]:
                self._count((*keys, "<<"))
                if not isinstance(base, MappingNode):
                    raise self.error((*keys, "<<"), "<< must name a map")
                pairs = dict(self._pairs(base, (*keys, "<<"))) | pairs
        return pairs.items()

    def _struct(self, node: MappingNode, kind: inspect.StructType, keys: Keys) -> Any:
        fields = {field.encode_name: field for field in kind.fields}
        values = {}
        for key, value in self._pairs(node, keys):
            if key not in fields:
                raise self.error((*keys, key), f"unknown key {key!r}; {suggest(key, fields)}")
            field = fields[key]
            # An empty `tests:` means no tests, but an empty `type:` is a value that was forgotten.
            if field.required or not _is_null(value) or not isinstance(field.type, _COLLECTIONS):
                values[field.name] = self._read(value, field.type, (*keys, key))
        for key, field in fields.items():
            if field.required and field.name not in values:
                raise self.error(keys, f"{key} is missing; add it")
        return kind.cls(**values)

    def _scalar(self, node: ScalarNode, kind: inspect.Type, keys: Keys) -> Any:
        text = self._storable(node.value, keys)
        self._scalars[keys] = node
        if _is_null(node):
            if isinstance(kind, inspect.AnyType):
                return None
            raise self.error(keys, f"{_name(keys)} has no value; give it {_describe(kind)}, or remove it")
        value = _untyped(node)
        match kind:
            case inspect.AnyType():
                return value
            case inspect.StrType():
                return text
            case inspect.BoolType() if text.lower() in _BOOLEANS:
                return _BOOLEANS[text.lower()]
            case inspect.IntType() if type(value) is int:
                return value
            case inspect.FloatType() if type(value) in (int, float):
                return float(value)
            case inspect.LiteralType():
                choices = {str(choice).lower(): choice for choice in kind.values}
                if text.lower() in choices:
                    return choices[text.lower()]
        remedy = "; remove the quotes" if node.style and _NUMBER.fullmatch(text) else ""
        raise self.error(keys, f"{_name(keys)} must be {_describe(kind)}, not {text[:60]!r}{remedy}")

    def _storable(self, text: str, keys: Keys) -> str:
        if re.search("[\0\ud800-\udfff]", text):
            raise self.error(keys, f"{_name(keys)} holds a NUL or half a character; remove it")
        return text


_COLLECTIONS = (*_SHAPES[MappingNode], *_SHAPES[SequenceNode])


def _is_null(node: Node) -> bool:
    return str(node.tag).endswith(":null")


def _untyped(node: ScalarNode) -> bool | int | float | str:
    """Digits after a 0 or a + are an account or phone number, and stay text, as do dates."""
    text: str = node.value
    tag = str(node.tag).rpartition(":")[2]
    if tag == "bool":
        return _BOOLEANS.get(text.lower(), text)
    if tag in ("int", "float") and _NUMBER.fullmatch(text) and re.search("[0-9]", text.lower().split("e")[0]):
        digits = text.replace("_", "")
        number = int(digits) if tag == "int" else float(digits)
        return number if math.isfinite(number) else text
    return text


def _member_for(node: Node, union: inspect.UnionType) -> inspect.Type:
    members = [member for member in union.types if not isinstance(member, inspect.NoneType)]
    if isinstance(node, ScalarNode):
        scalars = [member for member in members if not isinstance(member, _COLLECTIONS)]
        exact = {bool: inspect.BoolType, int: inspect.IntType, float: inspect.FloatType, str: inspect.StrType}
        truth = [inspect.BoolType] if node.value.lower() in _BOOLEANS else []
        wanted = (
            exact[type(_untyped(node))],
            inspect.StrType,
            *truth,
            inspect.LiteralType,
            inspect.FloatType,
        )
        fitting = [member for kind in wanted for member in scalars if isinstance(member, kind)] + scalars
    else:
        fitting = [member for member in members if isinstance(member, _SHAPES[type(node)])]
    return (fitting or members)[0]


def _name(keys: Keys) -> str:
    names = [key for key in keys if isinstance(key, str)]
    if not names:
        return "the document"
    name = names[-1] if names[-1].isprintable() else repr(names[-1])
    return f"each item of {name}" if isinstance(keys[-1], int) else name


def _describe(kind: inspect.Type) -> str:
    if isinstance(kind, inspect.LiteralType):
        return f"one of {', '.join(map(str, kind.values))}"
    if isinstance(kind, _COLLECTIONS):
        return "a map of `key: value`" if isinstance(kind, _SHAPES[MappingNode]) else "a list, like [a, b]"
    names: dict[type, str] = {
        inspect.BoolType: "true or false",
        inspect.IntType: "a whole number",
        inspect.FloatType: "a number",
    }
    return names.get(type(kind), "text")
