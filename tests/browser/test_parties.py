import pytest

from tests.browser.demo import new_name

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
