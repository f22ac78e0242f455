import json

import pytest

from tests.browser.demo import new_name, payment

pytestmark = pytest.mark.browser


def test_one_file_of_parties_does_not_erase_anothers_designations(author):
    customer = new_name()
    content = f"Wallet,Holder,Born,Country\n{customer},Esi Quaye,1984-02-29,GH\n".encode()
    fields = (
        "external_id: Wallet, name: Holder, birth_date: Born, nationality: Country, segment: {value: agent}"
    )
    for file, designation in (("un.csv", "sanctioned"), ("register.csv", "pep")):
        author.open("/parties")
        author.field("File").set_input_files({"name": file, "mimeType": "text/csv", "buffer": content})
        author.page.get_by_text("Its columns have other names").click()
        author.field("Mapping, in YAML").fill(f"fields: {{{fields}, designations: {{value: {designation}}}}}")
        author.press("Import", "parties-imported")
    author.open(f"/search?q={customer}", state="search-parties")
    author.follow("Esi Quaye", "party-sources")
    for text in ("source: un", "source: register", "1984-02-29"):
        author.sees(text)


def test_a_wallet_is_one_party_on_every_page(demo, visitor, tmp_path):
    name, email = new_name("momo"), f"{new_name()}@bank.example"
    demo.run("workspace", "create", name, "--currency", "GHS", "--country", "GH", "--wallets", workspace=None)
    (tmp_path / "rule.yaml").write_text("{id: paid, scope: counterparty, when: counterparty.is_customer}")
    (tmp_path / "wallets.csv").write_text(
        "external_id,name,segment,designations\n0240000071,Esi Quaye,agent,pep"
    )
    payments = [payment("0240000071", "0200000009"), payment("024 000 0072", "233240000071")]
    for words, given in (
        (("users", "add", email, "--role", "analyst", "--password-stdin"), demo.password),
        (("rules", "apply", tmp_path / "rule.yaml", "--deploy"), ""),
        (("parties", "import", tmp_path / "wallets.csv", "--source", "kyc"), ""),
        (("ingest", "-"), "\n".join(json.dumps(each | {"account_external_id": None}) for each in payments)),
    ):
        demo.run(*words, workspace=name, input=given)
    analyst = visitor()
    analyst.sign_in(email, demo.password)
    analyst.open("/alerts?search=024+000+0071", name)
    analyst.reload_until(analyst.row("Esi Quaye").count)
    analyst.follow("Esi Quaye", "wallet-alert")
    analyst.sees("source: kyc")
    analyst.open("/party?kind=customer&ref=0240000071", name)
    analyst.reload_until(analyst.role("heading", "Transactions").count)
    analyst.open("/party?kind=counterparty&ref=0240000071", name, "wallet-counterparty")
    analyst.sees("source: kyc")
    analyst.open("/party?kind=account&ref=0240000071", name)
    analyst.press("Open a case")
    analyst.open("/party?kind=account&ref=%2B233240000071", name, "wallet-account")
    analyst.follow("Go to the open case")
    analyst.open("/policy", name, "wallet-policy")
    analyst.sees("A phone number is one party")


def test_an_alert_shows_what_became_of_each_payment(demo, analyst, tmp_path):
    customer, rule = new_name(), new_name("net")
    feature = "{entity: customer, agg: sum, window: 24h, net: true}"
    when = f'customer.external_id == "{customer}" && txn.type == "last" && features.total > 0.0'
    (tmp_path / "rule.yaml").write_text(f"id: {rule}\nfeatures: {{total: {feature}}}\nwhen: {when}")
    demo.run("rules", "apply", tmp_path / "rule.yaml", "--deploy")
    grown, failed, partly = (
        payment(customer, status=status) for status in ("pending", "pending", "completed")
    )
    demo.send(
        *(grown, failed, partly),
        grown | {"status": "completed", "amount": "900.00"},
        failed | {"status": "failed"},
        payment(customer, status="reversal", reverses=partly["external_id"], amount="20.00", direction="in"),
        payment(customer, type="last"),
    )
    analyst.open(f"/alerts?search={customer}")
    analyst.reload_until(analyst.row(customer).count)
    analyst.follow(customer)
    analyst.reload_until(analyst.page.get_by_text("Recounted from 3").count)
    analyst.check("alert-with-updates")
    for text in ("20.00 reversed", "Left out, since"):
        analyst.sees(text)
    analyst.follow("All activity", "party-with-updates")
    for text in ("was 120.00", "was pending"):
        analyst.sees(text)
