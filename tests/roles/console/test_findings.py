"""The hits of scheduled rules, from a real search, wherever people read them."""

import csv
import io

import pytest

from tests.support.findings import RULES, every_shape, search, store, transfer, walk

RING = (
    "Customer a sent 5,000.00 GHS through b, then 0200, then c, and 4,700.00 GHS (94%) came back."
    " It took 4 payments and 3 hours."
)


@pytest.fixture(scope="module")
def hits(office):
    office.deploy(RULES)
    office.cli("parties", "import", office.file("p.csv", "kind,external_id,name\ncustomer,b,Kofi Boateng\n"))
    store(office, every_shape(office))
    return search(office)


def test_the_commands_and_the_api_give_one_path(office, hits):
    ring = hits["a", "ring"]
    [explained] = office.rows("hits", "explain", ring["id"])
    assert explained["sentence"] == RING
    steps = explained["path"]["steps"]
    assert [(each["payer"]["label"], each["payee"]["label"], each["amount"]) for each in steps] == [
        *[("a", "b", "5000.00"), ("b", "0200", "4900.00"), ("0200", "c", "4800.00"), ("c", "a", "4700.00")]
    ]
    assert office.api().get(f"/v1/hits/{ring['id']}/explain").json["finding"] == explained
    [shown] = office.rows("alerts", "show", ring["alert"])
    for alert in (shown, office.api().get(f"/v1/alerts/{ring['alert']}").json):
        paths = {each["rule"]["id"]: each["path"] for each in alert["story"]}
        assert paths == {"ring": explained["path"], "query": None}
    for text in (office.cli("alerts", "show", ring["alert"]), office.cli("hits", "explain", ring["id"])):
        assert "|   customer b (Kofi Boateng)\n" in text.stdout
        assert "pattern: shape: cycle, max_hops: params.most, type: ring" in text.stdout


def test_every_hit_has_its_sentence_everywhere_and_users_text_stays_text(office, hits):
    sentences = {
        ("a", "ring"): RING,
        ("link-0", "chain"): "then 4 others, and 4,200.00 GHS (84%) reached link-9.",
        ("hub", "gather"): "received 4,006.00 GHS from 3 payers, and paid 3,105.00 GHS (77.5%) to 15 payees.",
        ("source", "scatter"): "sent 10,000.00 GHS to 4 parties, who paid 9,500.00 GHS (95%) on to 0200.",
        ("a", "query"): "The hit lists 1 payment and 1 account event.",
        ("idle", "query"): "A query that looks like a pattern. The search found",
    }
    assert hits.keys() == sentences.keys()
    alerts = {hit["alert"] for hit in hits.values()}
    cases = {each: office.api().post("/v1/cases", alert=each).json["id"] for each in alerts}
    for key, hit in hits.items():
        for path in (f"/alerts/{hit['alert']}", f"/hits/{hit['id']}", f"/cases/{cases[hit['alert']]}"):
            page = office.browser().get(office.page(path))
            assert sentences[key] in page.text, page
            assert ('<svg class="path"' in page.text) or hit["rule"] == "query"
            assert not [each for each in ("<script>alert", "<i>", "\u202e") if each in page.text]
        for command in (("alerts", "show", hit["alert"]), ("hits", "explain", hit["id"])):
            text = office.cli(*command).stdout
            assert sentences[key] in " ".join(text.split())
            assert "\u202e" not in text
    assert "1 payment and 1 account event" in office.browser().get(office.page("/hits")).text
    exported = office.browser().get(office.page("/hits"), format="csv").text
    assert len(list(csv.DictReader(io.StringIO(exported)))) == len(hits)


def test_a_rule_without_a_condition_can_be_read_edited_and_compared(office, hits):
    office.deploy(RULES.replace("type: chain,", "type: chain, keeps: 0.5,"))
    assert office.api().get("/v1/rules/chain/diff").json["changed"] == ["pattern.keeps"]
    assert "shape: chain" in office.cli("rules", "show", "chain").stdout
    for path in ("/rules/chain", "/editor?rule=chain"):
        assert "keeps: 0.5" in office.browser().get(office.page(path)).text


def test_an_explanation_says_what_became_of_each_payment_on_either_side(other):
    other.deploy(RULES.partition("---")[0])

    def received(external_id, n, amount=0, **fields):
        return transfer(
            external_id, *"abcdefgha"[n : n + 2], amount or 5000 - 100 * n, 60 * n, direction="in", **fields
        )

    ring = walk("ring", "abcdefgha")
    ring[5] = transfer("ring-5", "f", "g", 4500, 300, status="pending")
    earlier = transfer("back-7", "h", "a", 300, 500, status="reversal", reverses="ring-7")
    store(other, [*ring, received("ring-2", 2), received("ring-own-id", 3), earlier])
    [hit] = search(other).values()
    later = [
        transfer("back-0", "a", "b", 5000, 600, status="reversal", reverses="ring-0"),
        transfer("back-1", "b", "c", 900, 600, status="reversal", reverses="ring-1"),
        received("ring-2", 2, status="failed"),
        received("back-3", 3, 700, status="reversal", reverses="ring-own-id"),
        transfer("ring-5", "f", "g", 4500, 300),
    ]
    store(other, later)
    other.sql("DELETE FROM records WHERE workspace_id = %(workspace)s AND external_id = 'ring-4'")

    rows = csv.DictReader(io.StringIO(other.cli("hits", "explain", hit["id"], "--format", "csv").stdout))
    assert [(each["payer"], each["amount"], each["change"], each["amount_now"]) for each in rows] == [
        ("a", "5000.00", "reversed", "0.00"),
        ("b", "4900.00", "amount_changed", "4000.00"),
        ("c", "4800.00", "failed", "0.00"),
        ("d", "4700.00", "amount_changed", "4000.00"),
        ("e", "4600.00", "not_stored", ""),
        ("f", "4500.00", "status_changed", "4500.00"),
        ("g", "4400.00", "unchanged", "4400.00"),
        ("h", "4000.00", "unchanged", "4000.00"),
    ]
    page = other.browser().get(other.page(f"/alerts/{hit['alert']}"))
    for text in (page.text, other.cli("hits", "explain", "ring-6").stdout):
        assert "6 of the 8 listed" in text
        assert "now 4,000.00" in text
