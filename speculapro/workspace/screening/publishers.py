"""The lists of the UN and of OFAC, as they publish them."""

import csv
import io
import re
from collections import defaultdict
from collections.abc import Iterable, Iterator
from typing import IO

import msgspec
from lxml import etree

from speculapro.base.errors import Invalid
from speculapro.names.entries import Entry

END_OF_FILE = "\x1a"  # with which OFAC ends each CSV file
_EMPTY = "-0-"
_OFAC_KINDS = {"individual": "person", "entity": "organisation", "": "organisation"}
_Element = etree._Element


class Published(msgspec.Struct):
    entries: list[Entry]
    date: str = ""  # as the file gives it
    doubts: list[str] = []  # why it may be only a part of the list
    is_sealed: bool = True  # the format shows where it ends
    lacks_end: bool = False  # and this file does not


def texts(values: Iterable[str | None]) -> tuple[str, ...]:
    return tuple(dict.fromkeys(filter(None, (" ".join((each or "").split()) for each in values))))


def read_xml(name: str, stream: IO[bytes]) -> Published:
    entries, date, promised = [], "", ""
    tags = ("INDIVIDUAL", "ENTITY", "{*}sdnEntry", "{*}publshInformation")
    parsing = etree.iterparse(stream, tag=tags, resolve_entities=False)
    try:
        for _, element in parsing:
            match etree.QName(element).localname:
                case "publshInformation":
                    date, promised = (_joined(element, each) for each in ("Publish_Date", "Record_Count"))
                case "sdnEntry":
                    entries.append(_ofac_entry(element))
                case _:
                    entries.append(_un_entry(element))
            element.clear()
    except etree.XMLSyntaxError as error:
        raise Invalid(f"{name}: the XML is cut off or damaged ({error.msg}); get the file again") from None
    root = parsing.root
    if root is None or etree.QName(root).localname not in ("CONSOLIDATED_LIST", "sdnList"):
        raise Invalid(f"{name}: this XML is neither the UN's consolidated list nor OFAC's sdn.xml")
    published = Published(entries, date or root.get("dateGenerated", "")[:10])
    if promised.isdecimal() and int(promised) > len(entries):
        published.doubts = [f"{name} says that it has {int(promised):,} entries, and has {len(entries):,}"]
    return published


def _all(element: _Element, path: str) -> tuple[str, ...]:
    return texts(each.text for each in element.iterfind("{*}" + path.replace("/", "/{*}")))


def _joined(element: _Element, *paths: str) -> str:
    return " ".join(text for path in paths for text in _all(element, path))


def _un_entry(element: _Element) -> Entry:
    strong, weak = list(_all(element, "NAME_ORIGINAL_SCRIPT")), list[str]()
    born = list(_all(element, "INDIVIDUAL_ALIAS/DATE_OF_BIRTH"))
    for alias in element.iterfind(f"{element.tag!s}_ALIAS"):
        (weak if _joined(alias, "QUALITY") == "Low" else strong).extend(
            _several(_joined(alias, "ALIAS_NAME"))
        )
    for each in element.iterfind("INDIVIDUAL_DATE_OF_BIRTH"):
        when = _joined(each, "DATE", "YEAR") or " to ".join(_joined(each, "FROM_YEAR", "TO_YEAR").split())
        about = "circa " * (_joined(each, "TYPE_OF_DATE") == "APPROXIMATELY")
        born.append(about + when if when else _joined(each, "NOTE"))
    return Entry(
        entry=_joined(element, "REFERENCE_NUMBER") or _joined(element, "DATAID"),
        name=_joined(element, "FIRST_NAME", "SECOND_NAME", "THIRD_NAME", "FOURTH_NAME"),
        kind="person" if element.tag == "INDIVIDUAL" else "organisation",
        aliases=texts(strong),
        weak_aliases=texts(weak),
        birth_dates=texts(born),
        nationalities=_all(element, "NATIONALITY/VALUE"),
        programmes=_all(element, "UN_LIST_TYPE"),
    )


def _several(alias: str) -> list[str]:
    """The UN puts several names in one alias: between semicolons, and in brackets in another script."""
    outside = re.sub(r"\([^)]*\)|, born .*", " ", alias)
    inside = [
        each.removeprefix("original script:")
        for each in re.findall(r"\(([^)]*)\)", alias)
        if _is_latin(each.removeprefix("original script:")) != _is_latin(outside)
    ]
    whole = alias.partition(", born ")[0]
    return [
        each
        for text in ([outside, *inside] if inside else [whole])
        for each in re.split(r";| [a-z]\) ", text)
    ]


def _is_latin(text: str) -> bool:
    return bool(re.search("[A-Za-z]", text))


def _ofac_entry(element: _Element) -> Entry:
    aliases = defaultdict(list)
    for alias in element.iterfind("{*}akaList/{*}aka"):
        aliases[_joined(alias, "category") == "weak"].append(_ofac_name(alias))
    kind = _joined(element, "sdnType").lower()
    countries = ("nationalityList/nationality/country", "citizenshipList/citizenship/country")
    return Entry(
        entry=_joined(element, "uid"),
        name=_ofac_name(element),
        kind=_OFAC_KINDS.get(kind, kind),
        aliases=texts(aliases[False]),
        weak_aliases=texts(aliases[True]),
        birth_dates=_all(element, "dateOfBirthList/dateOfBirthItem/dateOfBirth"),
        nationalities=texts(each for path in countries for each in _all(element, path)),
        programmes=_all(element, "programList/program"),
    )


def _ofac_name(element: _Element) -> str:
    """As its CSV has it, so that going from one format to the other changes no entry."""
    return ", ".join(text for path in ("lastName", "firstName") for text in _all(element, path))


def is_ofac_csv(start: bytes) -> bool:
    """It has no header: a number comes first, and an empty cell is -0-."""
    first_line = start.partition(b"\n")[0]
    return bool(re.match(rb'(\xef\xbb\xbf)?"?\d+"?,', first_line)) and _EMPTY.encode() in start


def read_ofac_csv(files: list[tuple[str, str]]) -> Published:
    """From each file's name and text: sdn.csv, with alt.csv and sdn_comments.csv if they are given."""
    by_width, published = defaultdict(list), Published([])
    for name, text in files:
        for row in _ofac_rows(name, text):
            by_width[len(row)].append(row)
        if not text.rstrip().endswith(END_OF_FILE):
            published.doubts.append(f"{name} lacks the mark with which OFAC ends its files")
            published.lacks_end = True
    main, aliases, comments = by_width[12], defaultdict(list), {row[0]: row[1] for row in by_width[2]}
    if not main:
        raise Invalid(f"{files[0][0]} has no entries of its own; import it together with sdn.csv")
    for row in by_width[5]:
        aliases[row[0]].append(row[3])
    if strays := aliases.keys() - {row[0] for row in main}:
        raise Invalid(
            f"{len(strays):,} entries have aliases but are missing from the main file, such as {min(strays)};"
            " it is cut off, or the files are of different days; get them again"
        )
    if not aliases:
        published.doubts.append("OFAC keeps most aliases in alt.csv, which was not given")
    for reference, name, kind, programmes, *_, remarks in main:
        remarks += comments.get(reference, "")  # the main file cuts them at 1,000 characters
        published.entries.append(
            Entry(
                entry=reference,
                name=name,
                kind=_OFAC_KINDS.get(kind, kind),
                aliases=texts(aliases[reference]),
                weak_aliases=texts(re.findall(r"\b[afn]\.k\.a\. '(.*?)'(?:;|\.?$)", remarks)),
                birth_dates=_remarked("DOB", remarks),
                nationalities=_remarked("nationality|citizen", remarks),
                programmes=texts(programmes.split("] [")),
            )
        )
    return published


def _remarked(label: str, remarks: str) -> tuple[str, ...]:
    return texts(re.findall(rf"(?:^|; )(?:alt\. )?(?:{label}) ([^;]*?)(?=;|\.$)", remarks))


def _ofac_rows(name: str, text: str) -> Iterator[list[str]]:
    reader, width = csv.reader(io.StringIO(text.replace(END_OF_FILE, ""), newline=""), strict=True), 0
    try:
        for row in reader:
            if any(cells := ["" if each.strip() == _EMPTY else each.strip() for each in row]):
                width = width or len(cells)
                if len(cells) != width or width not in (2, 5, 6, 12) or cells[-1] in ("-", "-0"):
                    raise csv.Error(f"the row has {len(cells)} cells")
                yield cells
    except csv.Error as error:
        raise Invalid(f"{name}:{reader.line_num}: it is cut off or damaged ({error}); get it again") from None
