"""Every page, by its path within a workspace. A page shows use cases' results, and its forms call others."""

from speculapro.roles.console.pages import (
    alert,
    case,
    office,
    party,
    queue,
    reference,
    removal,
    reports,
    rules,
    screening,
)

PAGES = queue.PAGES | alert.PAGES | case.PAGES | party.PAGES | rules.PAGES | reference.PAGES | office.PAGES
PAGES |= screening.PAGES | reports.PAGES | removal.PAGES
