"""A case with all that it rests on, as one ZIP file for an auditor."""

import hashlib
import io
import re
import zipfile
from datetime import UTC, datetime
from uuid import UUID

from speculapro.base.errors import TooLarge
from speculapro.base.text import File, json_line
from speculapro.casework import attachments, evidence, filings
from speculapro.casework.hits import HitFilter, list_hits
from speculapro.operations.explain import MAX_RECORDS, explain_stored
from speculapro.reports.pages import render
from speculapro.workspace import audit
from speculapro.workspace.access.requester import Requester
from speculapro.workspace.parties.profile import show_party

MAX_BYTES = 500 << 20  # before compression
MAX_EXPLAINED = 500  # hits; each of the others still has the values that its rule read


class _Archive:
    def __init__(self) -> None:
        self.bytes = io.BytesIO()
        self._zip = zipfile.ZipFile(self.bytes, "w", zipfile.ZIP_DEFLATED, compresslevel=1)
        self._sums: list[str] = []
        self._size = 0

    def count(self, content: bytes) -> bytes:
        self._size += len(content)
        if self._size > MAX_BYTES:
            raise TooLarge(
                f"this case is over {MAX_BYTES >> 20} MiB; take its hits and attachments one by one"
            )
        return content

    def line(self, value: object) -> bytes:
        return self.count(f"{json_line(value)}\n".encode())

    def add(self, name: str, *parts: bytes) -> None:
        self._zip.writestr(name, content := b"".join(parts))
        self._sums.append(f"{hashlib.sha256(content).hexdigest()}  {name}\n")

    def close(self) -> None:
        self._zip.writestr("SHA256SUMS", "".join(self._sums))
        self._zip.close()


async def export_case(by: Requester, id: str | UUID) -> File:
    """With its alerts, hits, rules, payments, attachments, reports and audit entries, as of one instant."""
    by.require("read_reports")
    archive = _Archive()
    async with by.snapshot():
        case = await evidence.case_in_full(by, id)
        party = await show_party(by, *case.about)
        alerts = [await evidence.summarise(by, each.id, 0) for each in case.alerts]
        about = {"case": case, "party": party, "alerts": alerts, "workspace": by.workspace}
        page = render(
            "case.html.j2", by.workspace.timezone, **about, who=by.actor.name, now=datetime.now(UTC)
        )
        archive.add("case.html", page)
        archive.add("case.json", archive.line(case))
        archive.add("subject.json", archive.line(party))
        archive.add("alerts.jsonl", *map(archive.line, alerts))
        hits, explained = list[bytes](), list[bytes]()
        for alert in alerts:
            async for hit in list_hits(by, HitFilter(alert=alert.id)):
                hits.append(archive.line(hit))
                if len(hits) <= MAX_EXPLAINED:
                    explained.append(archive.line(await explain_stored(by, hit, MAX_RECORDS)))
        archive.add("hits.jsonl", *hits)
        archive.add(
            f"hits-explained{f'-first-{MAX_EXPLAINED}' * (len(hits) > MAX_EXPLAINED)}.jsonl", *explained
        )
        entries = [
            entry
            for target in (case.id, *(each.id for each in alerts))
            async for entry in audit.list_entries(by, audit.EntryFilter(target=str(target)))
        ]
        archive.add("audit.jsonl", *map(archive.line, sorted(entries, key=lambda entry: entry.id)))
        for each in case.attachments:
            file = await attachments.download(by, case.id, str(each.id))
            name = re.sub(r"[^\w. -]", "_", file.name[-100:])
            archive.add(f"attachments/{str(each.id)[:8]}-{name}", archive.count(file.content))
        for report in case.reports:
            archive.add(
                f"reports/{report.name}", archive.count((await filings.download(by, report.id)).content)
            )
    archive.close()
    content = archive.bytes.getvalue()
    async with by.transaction():
        await audit.record(by, "case.export", case.id, after={"sha256": hashlib.sha256(content).hexdigest()})
    return File(f"case-{str(case.id)[:8]}.zip", content)
