"""What each role may do, besides reading its workspace."""

from typing import Literal, NamedTuple

ROLES = ("auditor", "analyst", "officer", "rule_author", "admin")
Permission = Literal[
    "export",
    "casework",
    "approve",
    "write_rules",
    "deploy",
    "administer",
    "file_reports",
    "read_reports",
    "set_up_reports",
    "keep_and_erase",
]


class Grant(NamedTuple):
    roles: tuple[str, ...]
    deed: str
    # A workspace can refuse these to names that are only claimed. Operators' scripts need the others.
    is_judgement: bool = False


GRANTS: dict[Permission, Grant] = {
    "export": Grant(("auditor",), "export"),
    "casework": Grant(("analyst", "officer"), "work on alerts and cases", is_judgement=True),
    "approve": Grant(("officer",), "approve, reopen, or decide an escalated case", is_judgement=True),
    "file_reports": Grant(("officer",), "prepare and file reports", is_judgement=True),
    "read_reports": Grant(("auditor", "officer"), "download reports and whole cases"),
    "set_up_reports": Grant(("officer", "admin"), "set the goAML profile"),
    "keep_and_erase": Grant(("officer",), "place and release holds, and erase customers", is_judgement=True),
    "write_rules": Grant(("rule_author",), "change rules and the data that they read"),
    "deploy": Grant(("rule_author", "officer"), "choose which rules run", is_judgement=True),
    "administer": Grant(("admin",), "manage users, keys, webhooks and settings"),
}
