"""The one lock behind "one open alert per subject".

Workers and commands alike take it before they read or change a subject's alert or case. Everyone takes
subjects first and in one order, so nobody deadlocks, and a hit goes either into an alert before it
closes or into a new one.
"""

from collections.abc import Iterable

from speculapro.records.model import Workspace
from speculapro.services.postgres import rows
from speculapro.services.postgres.connect import Connection
from speculapro.services.postgres.sql import as_json, load_queries

SQL = load_queries(__file__)
Subject = tuple[str, str]  # its type and reference


async def lock_subjects(conn: Connection, workspace: Workspace, subjects: Iterable[Subject]) -> None:
    """Held until the caller's transaction ends."""
    await rows.execute(conn, workspace.id, SQL["lock"], subjects=as_json(sorted(set(subjects))))
