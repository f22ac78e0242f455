"""The summary and a case as files that stand alone: no script, and nothing fetched."""

import csv
import io
import math
from datetime import date, datetime
from decimal import Decimal
from functools import partial
from typing import Any, Literal
from zoneinfo import ZoneInfo

from jinja2 import ChoiceLoader, Environment, PackageLoader, StrictUndefined

from speculapro.backtest.report.charts import short
from speculapro.base.text import File, csv_cell, json_line, safe_text
from speculapro.reports.summary import Figure, Summary, figures, summarise
from speculapro.workspace import audit
from speculapro.workspace.access.requester import Requester


def heading(column: str) -> str:
    return column.replace("false_positive_rate", "false-positive rate").replace("_", " ").capitalize()


def cell(timezone: str, value: Any, column: str = "") -> str:
    match value:
        case None:
            return ""
        case bool():
            return "yes" if value else "no"
        case float() if column.endswith("_rate"):
            return f"{value:.1%}"
        case Decimal():
            return f"{value:,f}"
        case int() | float():
            return f"{value:,}"
        case datetime():
            return f"{value.astimezone(ZoneInfo(timezone)):%Y-%m-%d %H:%M}"
        case dict() | list():
            return json_line(value)
    return value.isoformat() if isinstance(value, date) else safe_text(value)


def is_number(value: object) -> bool:
    return isinstance(value, int | float | Decimal)


def _axis_top(highest: float) -> int:
    """Even, so that the middle of the axis is whole."""
    step = max(2, 10 ** int(math.log10(max(1, highest))) // 5)
    return int(max(1, math.ceil(highest / step)) * step)


def render(template: str, timezone: str, /, **context: Any) -> bytes:
    loaders = [PackageLoader(package, ".") for package in (str(__package__), "speculapro.backtest.report")]
    environment = Environment(
        loader=ChoiceLoader(loaders),
        autoescape=True,
        undefined=StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    environment.filters.update(cell=partial(cell, timezone), heading=heading, short=short, axis_top=_axis_top)
    environment.tests["figure"] = is_number
    return environment.get_template(template).render(**context).encode(errors="replace")


def _as_csv(summary: Summary) -> bytes:
    text = io.StringIO()
    writer = csv.writer(text, lineterminator="\n")
    writer.writerow(columns := Figure.__struct_fields__)
    writer.writerows([csv_cell(getattr(each, column)) for column in columns] for each in figures(summary))
    return text.getvalue().encode()


async def summary_file(
    by: Requester, since: datetime, until: datetime | None = None, kind: Literal["html", "csv"] = "html"
) -> File:
    """One HTML file with charts, or the same figures as CSV."""
    by.require("read_reports")
    summary = await summarise(by, since, until)
    async with by.transaction():
        await audit.record(by, "export", "summary", after={"since": summary.since, "until": summary.until})
    content = (
        _as_csv(summary) if kind == "csv" else render("summary.html.j2", summary.timezone, summary=summary)
    )
    days = (each.astimezone(ZoneInfo(summary.timezone)).date() for each in (summary.since, summary.until))
    return File(f"{summary.workspace}-summary-{'-to-'.join(map(str, days))}.{kind}", content)
