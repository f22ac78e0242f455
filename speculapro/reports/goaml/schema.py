"""A unit's XSD: which elements go where, in what order, and which must be there."""

from typing import NamedTuple

from lxml import etree

from speculapro.base.errors import Invalid

MAX_BYTES = 10 << 20
_XS = "{http://www.w3.org/2001/XMLSchema}"
_Node = etree._Element


class Particle(NamedTuple):
    """An element, or a sequence or choice of particles."""

    kind: str
    is_required: bool
    parts: tuple["Particle", ...] = ()
    name: str = ""
    declaration: _Node | None = None


class Schema:
    def __init__(self, content: bytes, source: str) -> None:
        if len(content) > MAX_BYTES:
            raise Invalid(f"{source} is over {MAX_BYTES >> 20} MiB, the limit for a schema")
        try:
            root = etree.fromstring(content, etree.XMLParser(resolve_entities=False, remove_comments=True))
        except etree.XMLSyntaxError as error:
            raise Invalid(f"{source} is not XML, or is cut off ({error.msg})") from None
        if next(root.iter(*(f"{_XS}{each}" for each in ("include", "import", "redefine"))), None) is not None:
            raise Invalid(f"{source} refers to other files; give the unit's schema as one file")
        self.unchecked = len(asserts := list(root.iter(f"{_XS}assert", f"{_XS}assertion")))
        for each in asserts:  # XSD 1.1, which libxml2 does not have
            each.getparent().remove(each)  # type: ignore[union-attr]
        for each in root.iter(f"{_XS}pattern"):  # units write them for .NET, where ^ and $ are anchors
            if (pattern := each.get("value", "")).startswith("^") and pattern.endswith("$"):
                each.set("value", pattern[1:-1])
        self._named = {(each.tag, each.get("name")): each for each in root}
        self._models: dict[_Node, Particle | None] = {}
        try:
            self.validator = etree.XMLSchema(root)
        except etree.XMLSchemaParseError as error:
            raise Invalid(f"{source} is not a schema that can be used: {error}") from None
        if (report := self._named.get((f"{_XS}element", "report"))) is None or root.get("targetNamespace"):
            raise Invalid(f"{source} is not a goAML schema: it has no plain element called report")
        self.report = report

    def content_of(self, element: _Node) -> Particle | None:
        """None if it holds text."""
        if element not in self._models:
            kind = element.find(f"{_XS}complexType")
            kind = self._find("complexType", element.get("type")) if kind is None else kind
            self._models[element] = None if kind is None else self._particle(kind)
        return self._models[element]

    def holds_time(self, element: _Node) -> bool:
        node: _Node | None = element
        while node is not None:
            restriction = node.find(f".//{_XS}restriction")
            base = node.get("type") or (restriction.get("base", "") if restriction is not None else "")
            if base.rpartition(":")[2] == "dateTime":
                return True
            node = self._find("simpleType", base)
        return False

    def _find(self, tag: str, name: str | None) -> _Node | None:
        return self._named.get((_XS + tag, (name or "").rpartition(":")[2]))

    def _particle(self, node: _Node) -> Particle:
        tag, is_required = str(node.tag).removeprefix(_XS), node.get("minOccurs") != "0"
        if (referred := self._find(tag, node.get("ref"))) is not None:
            return self._particle(referred)._replace(is_required=is_required)
        if tag == "element":
            return Particle(tag, is_required, name=node.get("name", ""), declaration=node)
        base = self._find("complexType", node.get("base")) if tag == "extension" else None
        kinds = (
            "element",
            "sequence",
            "choice",
            "all",
            "group",
            "complexContent",
            "extension",
            "restriction",
        )
        inner = [*([] if base is None else [base]), *node.iterchildren(*(_XS + each for each in kinds))]
        return Particle(
            "choice" if tag == "choice" else "sequence", is_required, tuple(map(self._particle, inner))
        )
