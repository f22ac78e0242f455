"""What each role may do, besides reading its workspace."""

from typing import Literal, NamedTuple

ROLES = ("auditor", "analyst", "officer", "rule_author", "admin")
Permission = Literal["export", "casework", "approve", "write_rules", "deploy", "administer"]


class Grant(NamedTuple):
    roles: tuple[str, ...]
    deed: str
    # A workspace can refuse these to names that are only claimed. Operators' scripts need the others.
    is_judgement: bool = False


GRANTS: dict[Permission, Grant] = {
    "export": Grant(("auditor",), "export"),
    "casework": Grant(("analyst", "officer"), "work on alerts and cases", is_judgement=True),
    "approve": Grant(("officer",), "approve, reopen, or decide an escalated case", is_judgement=True),
    "write_rules": Grant(("rule_author",), "change rules and the data that they read"),
    "deploy": Grant(("rule_author", "officer"), "choose which rules run", is_judgement=True),
    "administer": Grant(("admin",), "manage users, keys and settings"),
}
