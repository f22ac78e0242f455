import re

from speculapro.cel.api import check
from speculapro.cel.declarations import Object
from speculapro.rules.variables import for_when, party_kinds
from tests.features.harness import new_workspace

STORED = {
    "customer": r"party_of\('customer'",
    "account": r"party_of\('account'",
    "counterparty": r"counterparty_of\(|counterparty_name\(|customer_behind\(",
}
NAMES = for_when(new_workspace(), {}, {})


def test_every_variable_that_reads_a_stored_party_asks_for_its_kind():
    asked = set()
    for owner, declared in NAMES.names.items():
        for name, variable in declared.fields.items() if isinstance(declared, Object) else ():
            needed = {kind for kind, source in STORED.items() if re.search(source, variable.source)}
            assert party_kinds(check(f"{owner}.{name}", NAMES, is_condition=False).reads) == needed
            asked |= needed
    assert asked == set(STORED)


def test_a_party_is_asked_for_however_deep_it_is_read():
    text = "has(customer.attributes.a) && [1].exists(n, account.attributes[txn.type] == n)"
    assert party_kinds(check(text, NAMES).reads) == {"customer", "account"}
