from tests.support.books import payment

HEADER = "external_id,designations\n"


def load(book, rows, *flags, header=HEADER):
    return book.cli("parties", "import", book.file("list.csv", header + rows), *flags).stderr


def designations(book, customer="c-1"):
    return book.look_up(payment(customer=customer))["customer"][customer].designations


def test_a_source_replaces_only_its_own_designations(book):
    load(book, "c-1,sanctioned\n", "--source", "UN")
    load(book, "c-1,watched\n")
    load(book, "c-1,pep; sanctioned ..2040-01-01\n", "--source", "register")
    assert designations(book) == ["pep", "sanctioned", "watched"]
    assert "1 unchanged" in load(book, "c-1,sanctioned\n", "--source", "un")
    [listed] = book.rows("parties", "list")
    assert listed["designation_sources"] == {"pep": ["register"], "sanctioned": ["register", "un"]}
    assert "sanctioned (source un)" in book.cli("parties", "show", "--customer", "c-1").stdout

    said = load(book, "c-1,\n", "--source", "register")
    assert "lifted pep from 1 party\n" in said
    assert "another source still designates 1 party" in said
    assert designations(book) == ["sanctioned", "watched"]


def test_an_import_without_a_source_replaces_the_like_and_warns(book):
    load(book, "c-1,sanctioned\nc-2,sanctioned\n")
    load(book, "c-2,sanctioned\n", "--source", "un")
    assert "warning: lifted sanctioned from 1 party; " in (said := load(book, "c-1,pep\nc-2,pep\n"))
    assert "--source" in said
    assert (designations(book), designations(book, "c-2")) == (["pep"], ["pep", "sanctioned"])


def test_a_party_that_a_source_no_longer_lists_keeps_its_designation_unless_the_file_is_the_whole_list(book):
    load(
        book,
        "c-1,sanctioned,high\nc-2,sanctioned,\n",
        "--source",
        "un",
        header="external_id,designations,risk_rating\n",
    )
    load(book, "c-1,pep\n", "--source", "register")
    assert "un still designates 1 party that this file lacks" in load(
        book, "c-2,sanctioned\n", "--source", "un"
    )
    assert designations(book) == ["pep", "sanctioned"]
    assert "lifted sanctioned from 1 party" in load(book, "c-2,sanctioned\n", "--source", "un", "--replace")
    assert (designations(book), designations(book, "c-2")) == (["pep"], ["sanctioned"])
    assert book.rows("parties", "list")[0]["risk_rating"] == "high"


def test_a_whole_list_needs_a_source_and_a_designation(book):
    load(book, "c-1,sanctioned\n", "--source", "un")
    for text, flags, message in (
        (HEADER + "c-2,pep\n", ["--replace"], "--replace needs --source"),
        (HEADER, ["--replace", "--source", "un"], "at least one party"),
        ("external_id,name\nc-2,Esi\n", ["--replace", "--source", "un"], "with designations"),
        (HEADER + "c-1,\n", ["--source", " "], "--source is blank"),
    ):
        assert message in book.refused("parties", "import", book.file("list.csv", text), *flags)
    assert designations(book) == ["sanctioned"]


def test_a_row_for_one_name_does_not_hide_another_sources_designation_of_the_identifier(book):
    load(book, "GB33,sanctioned\n", "--source", "un", "--kind", "counterparty")
    load(book, "GB33,Shop,pep\n", header="counterparty_identifier,counterparty_name,designations\n")
    shop = book.counterparty("GB33", name="Shop")
    found = book.look_up(payment(counterparty=shop))["counterparty"]
    assert found[shop.fingerprint].designations == ["pep", "sanctioned"]
