"""Puts filled elements in the schema's order, validates them, and says in plain words what is wrong."""

import re
from collections import defaultdict
from typing import NamedTuple

from lxml import etree

from speculapro.base.errors import Invalid
from speculapro.base.text import safe_text
from speculapro.reports.goaml.profile import Element
from speculapro.reports.goaml.schema import Particle, Schema

_MOST_LISTED, _MOST_CODES = 200, 12
_DATE = re.compile(r"\d{4}-\d\d-\d\d")
_NOT_IN_XML = re.compile("[\x00-\x08\x0b\x0c\x0e-\x1f\ufffe\uffff]")
_Node = etree._Element


class Incomplete(Invalid):
    def __init__(self, faults: dict[str, list[str]]) -> None:
        """`faults` are by party or transaction."""
        self.faults = dict(list(faults.items())[:_MOST_LISTED])
        self.unlisted = len(faults) - len(self.faults)
        lines = [f"\n{owner}:" + "".join(f"\n  {it}" for it in own) for owner, own in self.faults.items()]
        rest = f"\nand {self.unlisted:,} more parties or transactions" * bool(self.unlisted)
        super().__init__(
            f"the unit's schema would refuse this report, so it was not written{''.join(lines)}{rest}"
        )


class _Place(NamedTuple):
    """Of elements that are given, or of one that must be."""

    particle: Particle
    elements: list[Element]
    choices: tuple[str, ...] = ()  # any of these would do


def write(schema: Schema, report: Element) -> bytes:
    """Raises Incomplete, with everything that is wrong."""
    writer, root = _Writer(schema), etree.Element(report.name)
    writer.fill(root, schema.report, report, "")
    writer.validate(root)
    if writer.faults:
        raise Incomplete({owner: list(own) for owner, own in writer.faults.items()})
    return etree.tostring(root, encoding="UTF-8", xml_declaration=True, pretty_print=True)


class _Writer:
    def __init__(self, schema: Schema) -> None:
        self._schema = schema
        self._origins: dict[_Node, tuple[Element, str, bool]] = {}  # with its path, and if it is a time
        self.faults: dict[str, dict[str, None]] = defaultdict(dict)

    def _fault(self, element: Element, path: str, text: str) -> None:
        # The same field of one party is one fault, whichever side of however many payments it is on.
        field = re.sub(r"^t_(from|to)(_my_client)?/(from_|to_)?", "", path.removeprefix("transaction/"))
        self.faults[safe_text(element.owner)][safe_text(f"{field or element.name} {text}")] = None

    def fill(self, node: _Node, declaration: _Node, element: Element, path: str) -> None:
        model = self._schema.content_of(declaration)
        if element.fault:
            self._fault(element, path, element.fault)
        elif model and element.children is not None:
            self._fill_children(node, model, element, f"{path}/" if path else "")
        elif model or element.children is not None:
            self._fault(
                element, path, f"must hold {'other elements' if model else 'text'}; correct the profile"
            )
        elif element.is_empty and element.source:
            self._fault(element, path, f"is missing; it comes from {element.source}")
        elif _NOT_IN_XML.search(element.text):
            self._fault(element, path, "has a control character, which XML cannot hold")
        else:
            is_time = self._schema.holds_time(declaration)
            node.text = element.text + "T00:00:00" * bool(is_time and _DATE.fullmatch(element.text))
            self._origins[node] = element, path, is_time

    def _fill_children(self, node: _Node, model: Particle, parent: Element, prefix: str) -> None:
        given: dict[str, list[Element]] = defaultdict(list)
        for each in parent.children or ():
            given[each.name].append(each)
        for particle, elements, choices in _places(model, given, is_wanted=True):
            assert particle.declaration is not None
            given.pop(particle.name, None)
            for each in elements:
                self.fill(etree.SubElement(node, each.name), particle.declaration, each, prefix + each.name)
            if not elements:
                etree.SubElement(node, particle.name)  # or the validator would look at nothing after it
                names = " or ".join(choices or [particle.name])
                self._fault(parent, prefix + names, "is required, and the profile does not give it")
        for name, elements in given.items():
            if name not in _names(model):
                self._fault(elements[0], prefix + name, "is not in the unit's schema; correct the profile")
            elif not all(each.is_empty for each in elements):
                self._fault(elements[0], prefix + name, "cannot be given with its alternative; use `when`")

    def validate(self, root: _Node) -> None:
        validator, has_faults = self._schema.validator, bool(self.faults)
        if validator.validate(root):
            return
        tree = root.getroottree()
        by_path = {tree.getpath(node): origin for node, origin in self._origins.items()}
        for error in validator.error_log:
            if origin := by_path.get(error.path or ""):
                element, path, is_time = origin
                self._fault(element, path, _in_words(element, error.type_name, error.message, is_time))
            elif not has_faults:  # or else it is about a stand-in
                self._fault(Element("the schema", "the report"), "", f"says: {error.message}")


def _places(particle: Particle, given: dict[str, list[Element]], *, is_wanted: bool) -> list[_Place]:
    """`is_wanted`: what holds the particle is being written."""
    is_needed = is_wanted and particle.is_required
    if particle.kind == "element":
        own = given.get(particle.name, [])
        filled = [each for each in own if not each.is_empty]
        return [_Place(particle, filled or own[:1])] if filled or is_needed else []
    if particle.kind == "sequence":
        is_used = is_needed or any(_places(each, given, is_wanted=False) for each in particle.parts)
        return (
            [it for each in particle.parts for it in _places(each, given, is_wanted=True)] if is_used else []
        )
    branches = [_places(each, given, is_wanted=is_needed) for each in particle.parts]
    best = max(branches, key=_fit, default=[])
    if best and not any(place.elements for place in best):
        return [best[0]._replace(choices=tuple(each[0].particle.name for each in branches if each))]
    return best


def _fit(places: list[_Place]) -> tuple[int, int, int]:
    filled = sum(any(not each.is_empty for each in place.elements) for place in places)
    return filled, sum(bool(place.elements) for place in places), -len(places)


def _names(particle: Particle) -> set[str]:
    return {particle.name}.union(*map(_names, particle.parts))


def _in_words(element: Element, kind: str, message: str, is_time: bool) -> str:
    value = f"is {element.text[:60]!r}" + f" (from {element.source})" * bool(element.source)
    *_, limit = ["", *re.findall(r"'([^']*)'", message)]
    if "ENUMERATION" in kind:
        codes = re.findall(r"'([^']*)'", message.partition("set {")[2])
        more = " and others" * (len(codes) > _MOST_CODES or not message.rstrip().endswith("}."))
        return f"{value}, which is not one of the unit's codes: {', '.join(codes[:_MOST_CODES])}{more}"
    if "LENGTH" in kind:
        bound = "at most" if "MAX" in kind else "at least" if "MIN" in kind else "exactly"
        return f"has {len(element.text):,} characters, and the unit takes {bound} {limit}"
    if "PATTERN" in kind:
        pattern = message.rpartition("the pattern ")[2].removesuffix(".")
        return f"{value}, which does not fit the unit's pattern {pattern}"
    if "DATATYPE" in kind:
        wanted = "a date like 1990-03-04" if is_time else "the kind of value that belongs there"
        return f"{value}, which is not {wanted}"
    return f"{value}: {message.partition(': ')[2]}"
