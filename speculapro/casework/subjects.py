"""The one lock behind "one open alert per subject".

Workers and commands alike take it before they read or change a subject's alert or case. Everyone takes
subjects first and in one order, so nobody deadlocks, and a hit goes either into an alert before it
closes or into a new one.
"""

from collections.abc import Iterable

from speculapro.services.postgres.sql import as_json, load_queries
from speculapro.workspace.access.requester import Requester

SQL = load_queries(__file__)
Subject = tuple[str, str]  # its type and reference
# A listing's filter. Its second half is the condition of the indexes by name.
IS_ABOUT = "subject = %(subject)s OR subject_name = %(subject)s AND subject_name <> subject"


async def lock_subjects(by: Requester, subjects: Iterable[Subject]) -> None:
    """Held until the caller's transaction ends."""
    await by.execute(SQL["lock"], subjects=as_json(sorted(set(subjects))))
