"""A path as inline SVG, for the console and the backtest's report. Their style sheets give its colours."""

import unicodedata
from collections.abc import Callable
from itertools import accumulate, takewhile

from markupsafe import Markup

from speculapro.base.text import safe_text
from speculapro.casework.path_layout import DOT_RADIUS, WIDTH, Arrow, Dot, Place, lay_out
from speculapro.casework.paths import Path
from speculapro.casework.reason_findings import amount_of

_LABEL_WIDTH = 21  # in small Latin letters
_TITLES = {
    "cycle": "A ring of payments",
    "chain": "A chain of payments",
    "gather_scatter": "Payments gathered and then scattered",
    "scatter_gather": "Payments scattered and then gathered",
}
Link = Callable[[str, str], str]  # the address of a party, from its kind and reference


def draw(path: Path, currency: str, link: Link | None = None) -> Markup:
    layout = lay_out(path)
    title = f"{_TITLES[path.shape]}, about {safe_text(path.subject.label)}. Amounts are in {currency}."
    return _tag(
        "svg",
        _tag("title", title),
        _tag("desc", "Each arrow runs from a payer to a payee. The table of steps lists the payments."),
        *(_arrow(arrow, currency) for arrow in layout.arrows),
        *(_dot(dot, path, link) for dot in layout.dots),
        *(_text(note, at, "note") for note, at in layout.notes),
        class_="path",
        role="group" if link else "img",  # an image cannot hold links
        aria_label=title,
        width=layout.width,
        viewBox=f"{(WIDTH - layout.width) / 2} 0 {layout.width} {layout.height:.0f}",
    )


def _tag(name: str, *children: str, **attributes: object) -> Markup:
    """Escapes whatever is not itself a tag."""
    pairs = (
        Markup(' {}="{}"').format(key.strip("_").replace("_", "-"), round(v, 1) if type(v) is float else v)
        for key, v in attributes.items()
    )
    return Markup("<{0}{1}>{2}</{0}>").format(name, Markup().join(pairs), Markup().join(children))


def _text(text: str, at: Place, kind: str) -> Markup:
    return _tag("text", text, class_=kind, x=at.x, y=at.y + 4, text_anchor=at.anchor)


def _arrow(arrow: Arrow, currency: str) -> Markup:
    placed = f"translate({arrow.tip.x:.1f} {arrow.tip.y:.1f}) rotate({arrow.heading_degrees:.0f})"
    return _tag(
        "g",
        _tag("title", f"{currency} {amount_of(arrow.steps)}"),
        _tag("path", d=arrow.line, stroke_width=arrow.width),
        _tag("polygon", points="0,0 -10,-5.5 -10,5.5", transform=placed),
        _text(amount_of(arrow.steps), arrow.amount_at, "amount"),
    )


def _dot(dot: Dot, path: Path, link: Link | None) -> Markup:
    party = dot.party
    is_subject = party is not None and party.key == path.subject.key
    names = [safe_text(each) for each in dict.fromkeys((party and party.name, dot.label)) if each]
    lines = names if dot.has_two_lines else names[:1]
    top = dot.label_at.y - 7 * (len(lines) - 1)
    parts = [
        _tag("title", ", ".join(names)),
        _tag("circle", cx=dot.at.x, cy=dot.at.y, r=DOT_RADIUS + 2 * is_subject),
        *([_text(str(dot.number), dot.at, "step")] if dot.number else []),
        *(
            _text(_clipped(line), dot.label_at._replace(y=top + 14 * row), "ref" if row else "name")
            for row, line in enumerate(lines)
        ),
    ]
    kind = "subject" if is_subject else party.kind if party else "rest"
    if link and party and party.has_profile:
        return _tag("a", *parts, class_=kind, href=link(*party.key))
    return _tag("g", *parts, class_=kind)


def _clipped(text: str) -> str:
    """In the middle, since references often differ only at one end."""
    if len(_fitting(text, _LABEL_WIDTH)) == len(text):
        return text
    return f"{_fitting(text, _LABEL_WIDTH - 8)}…{_fitting(text[::-1], 6)[::-1]}"


def _fitting(text: str, width: int) -> str:
    return text[: sum(1 for _ in takewhile(lambda used: used <= width, accumulate(map(_width, text))))]


def _width(letter: str) -> float:
    if letter in "MWmw@%" or unicodedata.east_asian_width(letter) in "WF":
        return 1.8
    return 1.3 if letter.isupper() else 1.15 if letter.isdigit() else 1
