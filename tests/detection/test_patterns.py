import importlib.util
import sys
from itertools import pairwise
from pathlib import Path

import pytest

from speculapro.detection import matches, patterns
from speculapro.detection.findings import new_hits
from speculapro.engine.setup import Setup
from speculapro.rules.definition import RunningRule
from speculapro.rules.query import Limits
from speculapro.workspace.parties.book import Details
from tests.detection.graphs import Edge, edges, paths, rule, searched, side
from tests.records.samples import workspace

CYCLE = {"shape": "cycle", "keeps": 0.8}
RING = edges("ab", "bc", "ca")
FOUND = [("a", "t0", "t1", "t2")]


def both_sides(every, **changes):
    return [side(edge, way, **changes) for edge in every for way in ("out", "in")]


def test_two_records_that_share_an_id_show_who_paid_whom_without_naming_a_customer():
    records = both_sides(RING, counterparty=...) + both_sides(edges("xy"), external_id="other")
    [finding] = searched(records, pattern=CYCLE).findings
    steps = [(each.direction, each.customer, each.counterparty.customer) for each in finding.records]
    assert steps == [("out", "a", "b"), ("out", "b", "c"), ("in", "a", "c")]


def test_two_records_with_an_id_each_are_one_payment_but_two_equal_transfers_are_two():
    gathering = [*edges("ah", "bh", "hx"), Edge("again", "a", "h", 0)]
    records = [side(e, way, external_id=e.id + way) for e in gathering for way in ("out", "in")]
    [finding] = searched(records, pattern={"shape": "gather_scatter", "min_in": 2, "min_out": 1}).findings
    assert (finding.evidence["payments"], finding.evidence["gathered"]) == (4, 300)


def test_a_wallets_number_is_its_customer_in_any_spelling():
    ghana = workspace(wallets=True, country="GH")
    numbers = {"a": "024 000 0001", "b": "0240000002", "c": "+233240000003"}
    records = [
        side(
            e,
            within=ghana,
            customer_external_id=numbers[e.payer],
            counterparty={"identifier": numbers[e.payee]},
        )
        for e in RING
    ]
    assert paths(searched(records, within=ghana, pattern=CYCLE)) == [("+233240000001", "t0", "t1", "t2")]


def test_an_outsider_can_be_the_first_payer():
    outsider = {"identifier": "GB-7", "name": "Ama"}
    records = [
        side(RING[0], "in", counterparty=outsider),
        side(RING[1]),
        side(RING[2], counterparty=outsider),
    ]
    [finding] = searched(records, pattern=CYCLE).findings
    assert (finding.subject_type, finding.subject_name) == ("counterparty", "GB-7")


@pytest.mark.parametrize(
    ("way", "later", "stands"),
    [
        ("out", {"status": "failed"}, False),
        ("in", {"status": "failed"}, False),
        ("out", {"status": "completed"}, True),
        ("out", {"status": "completed", "amount": "50"}, False),
        ("out", {"status": "reversal"}, False),
        ("in", {"status": "reversal", "external_id": "r", "reverses": "t1"}, False),
        ("out", {"status": "reversal", "external_id": "r", "reverses": "t1", "amount": "20"}, True),
        ("out", {"status": "reversal", "external_id": "r", "reverses": "t1", "amount": "20.01"}, False),
        ("out", {"status": "reversal", "external_id": "t0", "reverses": "t1"}, True),  # a conflict
        ("out", {"status": "pending", "amount": "1"}, True),  # a conflict
    ],
)
def test_a_payment_counts_at_what_is_left_of_it(way, later, stands):
    records = [*both_sides(RING, status="pending"), side(RING[1], way, **later)]
    assert paths(searched(records, pattern=CYCLE)) == FOUND * stands


def test_the_filters():
    records = [side(RING[0], status="pending"), side(RING[1], type="loan"), side(RING[2], amount="99.99")]
    agent = [("customer", "b", None, Details(segment="agent"))]
    for kept, dropped in (
        ({"min_amount": 99.99}, {"min_amount": 99.991}),
        ({"type": ["Loan", "transfer"]}, {"type": "transfer"}),
        ({"skip_segments": ["biller"]}, {"skip_segments": "agent"}),
    ):
        assert paths(searched(records, agent, pattern=CYCLE | kept)) == FOUND
        assert paths(searched(records, agent, pattern=CYCLE | dropped)) == []
    assert paths(searched(records, pattern=CYCLE, statuses=["completed"])) == []


def test_a_carriage_return_in_a_partys_reference_hides_no_other_party():
    parties = [("customer", ref, None, Details(segment="agent")) for ref in ("x\ry", "b")]
    assert paths(searched(both_sides(RING), parties, pattern=CYCLE | {"skip_segments": ["agent"]})) == []


def test_history_alone_is_no_finding():
    history = [side(edge, backfill=True) for edge in RING]
    assert paths(searched(history, pattern=CYCLE)) == []
    assert paths(searched([*history[:2], side(RING[2])], pattern=CYCLE)) == FOUND


def test_a_hub_is_named_and_hides_only_what_goes_through_it():
    trade = [Edge(f"o{n}", "hub", f"x{n}", 5) for n in range(4)] + [Edge("i", "q", "hub", 4)]
    through = [Edge("u", "x1", "q", 6)]
    records = [side(edge) for edge in RING + trade + through]
    bounded = searched(records, pattern=CYCLE | {"hub_payments": 3})
    assert paths(bounded) == FOUND
    assert "through hub, who made over 3 payments" in bounded.cut_short[0]
    whole = searched(records, pattern=CYCLE | {"hub_payments": 4})
    assert (paths(whole), whole.cut_short) == ([*FOUND, ("q", "i", "o1", "u")], [])


def test_a_maze_is_cut_short_and_hides_no_short_way_back():
    layers = [["b"], *([f"m{depth}-{n}" for n in range(6)] for depth in range(7))]
    maze = [Edge(x + y, x, y, 0) for one, then in pairwise(layers) for x in one for y in then]
    part = searched([side(edge) for edge in RING + maze], pattern=CYCLE)
    assert paths(part) == FOUND
    assert "did not follow every path" in part.cut_short[0]


def test_a_large_gathering_is_found_whole_and_listed_in_part(monkeypatch):
    for module in (patterns, matches):
        monkeypatch.setattr(module, "MAX_TRANSACTIONS", 10)
    every = [Edge(f"i{n}", f"p{n}", "mule", n) for n in range(30)]
    every += [Edge(f"o{n}", "mule", f"q{n}", 40, 1000) for n in range(3)]
    part = searched([side(edge) for edge in every], pattern={"shape": "gather_scatter", "keeps": 1})
    [finding] = part.findings
    assert {each.external_id for each in finding.records} == {edge.id for edge in every[-10:]}
    assert (finding.evidence["payers"], finding.evidence["gathered"]) == (30, 3000)
    assert "lists only the latest 10" in part.cut_short[0]


def test_a_scattering_with_too_many_ways_to_gather_is_cut_short(monkeypatch):
    monkeypatch.setattr(patterns, "MAX_FAN_STEPS", 1000)
    wages = [Edge(f"w{n}", "firm", f"m{n}", 0) for n in range(10)]
    spending = [Edge(f"s{n}-{shop}", f"m{n}", f"shop{shop}", 1) for n in range(10) for shop in range(10)]
    small = edges("ab", "ac", "ad", "be", "ce", "de")
    part = searched([side(edge) for edge in wages + spending + small], pattern={"shape": "scatter_gather"})
    assert "a" in {each.subject for each in part.findings}
    assert part.cut_short == ["for 1 of the parties it did not follow every payment; raise min_amount"]


def test_too_many_findings_or_too_much_time_is_said(monkeypatch):
    records = [side(edge) for edge in edges(*["ab", "bc", "ca"] * 3)]
    assert "time limit" in searched(records, limits=Limits(time_s=0), pattern=CYCLE).error
    monkeypatch.setattr(patterns, "MAX_PAYMENTS", 5)
    monkeypatch.setattr(patterns, "_AT_ONCE", 1)
    part = searched(records, pattern=CYCLE)
    assert (len(part.findings), part.cut_short) == (2, ["it stopped at 2 findings; narrow the pattern"])


def test_a_longer_chain_is_a_new_hit_and_only_alerting_versions_share_findings():
    chain, known = {"shape": "chain"}, set()

    def hits(steps, version=1, shadow=False):
        findings = searched([side(edge) for edge in edges(*steps)], pattern=chain).findings
        running = RunningRule(rule(pattern=chain), version, shadow)
        return [len(hit.records) for hit in new_hits(Setup(workspace()), running, findings, known)]

    assert hits(["ab", "bc", "cd"]) == [3]
    longer = ["ab", "bc", "cd", "de"]
    assert [hits(longer), hits(longer, 2), hits(longer, 2, True), hits(longer, 2, True)] == [[4], [], [4], []]


@pytest.mark.parametrize("first", ["out", "in"])
@pytest.mark.parametrize("shape", ["cycle", "chain", "gather_scatter", "scatter_gather"])
def test_a_transfers_second_record_adds_no_hit(shape, first):
    every = edges("ab", "ac", "bd", "cd", "da", "de", "ef")
    least = {"gather_scatter": {"min_in": 2, "min_out": 2}, "scatter_gather": {"min_middle": 2}}
    pattern = {"shape": shape, **least.get(shape, {})}
    running, known = RunningRule(rule(pattern=pattern), 1), set()

    def hits(*ways):
        records = [side(edge, way, external_id=f"{way}-{edge.id}") for edge in every for way in ways]
        findings = searched(records, pattern=pattern).findings
        assert findings
        return list(new_hits(Setup(workspace()), running, findings, known))

    assert hits(first)
    assert hits("out", "in") == []


def test_a_cycle_of_one_instant_is_about_its_first_customer():
    outsider = {"counterparty": {"identifier": "elsewhere"}}
    records = [
        side(Edge("t0", "b", "a", 0)),
        side(Edge("t1", "a", "x", 0), **outsider),
        side(Edge("t2", "x", "b", 0), "in", **outsider),
    ]
    assert paths(searched(records, pattern=CYCLE)) == [("a", "t1", "t2", "t0")]


def test_the_kernel_finds_the_same_without_a_compiler(monkeypatch):
    records = [side(edge) for edge in edges("ab", "ac", "bd", "cd", "da", "de", "ef")]
    shapes = [
        {"shape": "cycle"},
        {"shape": "chain"},
        {"shape": "gather_scatter", "min_in": 2, "min_out": 2},
        {"shape": "scatter_gather", "min_middle": 2},
    ]
    compiled = [paths(searched(records, pattern=each)) for each in shapes]
    for name in ("edges", "paths", "fans"):
        source = Path(patterns.__file__).with_name("kernel") / f"{name}.py"
        spec = importlib.util.spec_from_file_location(f"speculapro.detection.kernel.{name}", source)
        monkeypatch.setitem(sys.modules, spec.name, module := importlib.util.module_from_spec(spec))
        spec.loader.exec_module(module)
        monkeypatch.setattr(patterns, name.title(), getattr(module, name.title()))
    assert [paths(searched(records, pattern=each)) for each in shapes] == compiled
    assert all(compiled)
