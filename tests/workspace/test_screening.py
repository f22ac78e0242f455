import gzip
import json

import pytest

from speculapro.base.errors import Invalid
from speculapro.workspace.screening.files import read_list

UN = """<?xml version="1.0" encoding="UTF-8"?>
<CONSOLIDATED_LIST dateGenerated="2026-02-27T00:00:09Z"><INDIVIDUALS><INDIVIDUAL>
<FIRST_NAME>TSATSU</FIRST_NAME><SECOND_NAME>DZISAH</SECOND_NAME><REFERENCE_NUMBER>XXi.001</REFERENCE_NUMBER>
<NATIONALITY><VALUE>Togo</VALUE></NATIONALITY>
<INDIVIDUAL_ALIAS><QUALITY>Good</QUALITY><ALIAS_NAME>Kodjo Gbeho; Gbeho Zorro</ALIAS_NAME></INDIVIDUAL_ALIAS>
<INDIVIDUAL_ALIAS><QUALITY>Low</QUALITY><ALIAS_NAME>Baron</ALIAS_NAME></INDIVIDUAL_ALIAS>
<INDIVIDUAL_DATE_OF_BIRTH><FROM_YEAR>1960</FROM_YEAR><TO_YEAR>1962</TO_YEAR></INDIVIDUAL_DATE_OF_BIRTH>
</INDIVIDUAL></INDIVIDUALS></CONSOLIDATED_LIST>"""
EMPTIES = ",-0- " * 7
SDN = f"""1,"DZISAH, Tsatsu","individual","A] [B"{EMPTIES},"DOB 1960; nationality Togo; a.k.a. 'BARON'."\r
2,"ZENTURO LTD.",-0- ,"A"{EMPTIES},-0- \r\n\x1a"""
ALT = '1,7,"aka","GBEHO, Kodjo",-0- \r\n2,8,"fka","ZENTURA",-0- \r\n\x1a'
SDN_XML = """<sdnList xmlns="http://example.org/any"><publshInformation><Record_Count>2</Record_Count>
</publshInformation><sdnEntry><uid>1</uid><firstName>Tsatsu</firstName><lastName>DZISAH</lastName>
<sdnType>Individual</sdnType><programList><program>B</program><program>A</program></programList><akaList>
<aka><category>strong</category><lastName>GBEHO</lastName><firstName>Kodjo</firstName></aka>
<aka><category>weak</category><lastName>BARON</lastName></aka></akaList>
<nationalityList><nationality><country>Togo</country></nationality></nationalityList>
<dateOfBirthList><dateOfBirthItem><dateOfBirth>1960</dateOfBirth></dateOfBirthItem></dateOfBirthList></sdnEntry>
<sdnEntry><uid>2</uid><lastName>ZENTURO LTD.</lastName><sdnType>Entity</sdnType>
<programList><program>A</program>
</programList><akaList><aka><lastName>ZENTURA</lastName></aka></akaList></sdnEntry></sdnList>"""
SIMPLE = """"id","schema","name","aliases","birth_date","countries","dataset"
"NK-1","Person","Tsatsu Dzisah","Kodjo Gbeho;Gbeho Zorro","1960;1961-02-03","tg","A list"\n"""


def read(tmp_path, *texts, name="list"):
    paths = [tmp_path / f"{number}{name}" for number in range(len(texts))]
    for path, text in zip(paths, texts, strict=True):
        path.write_bytes(text if isinstance(text, bytes) else text.encode())
    return read_list(paths)


def load(book, text, name="un", *flags):
    done = book.cli(
        "screening", "import", book.file("list.csv", text), "--list", name, *flags, "--format", "jsonl"
    )
    return json.loads(done.stdout)


def test_each_format_gives_aliases_birth_dates_and_nationalities(tmp_path):
    [un], [simple] = (read(tmp_path, text).entries for text in (UN, SIMPLE))
    assert un.aliases == simple.aliases == ("Gbeho Zorro", "Kodjo Gbeho")
    assert (un.entry, un.weak_aliases, un.birth_dates) == ("XXi.001", ("Baron",), ("1960 to 1962",))
    assert (un.nationalities, simple.nationalities) == (("Togo",), ("tg",))
    assert simple.birth_dates == ("1960", "1961-02-03")
    ofac = read(tmp_path, ALT, SDN)
    assert ofac == read(tmp_path, SDN_XML) and not ofac.doubts
    assert ofac.entries[0].weak_aliases == ("BARON",) and ofac.entries[0].birth_dates == ("1960",)


@pytest.mark.parametrize("text", [UN, SDN, SIMPLE])
def test_a_file_may_be_gzipped_or_start_with_a_byte_order_mark(tmp_path, text):
    plain = read(tmp_path, text).entries
    assert (
        read(tmp_path, gzip.compress(text.encode())).entries
        == read(tmp_path, f"\ufeff{text}").entries
        == plain
    )


def test_a_list_may_be_a_name_on_each_line_or_have_names_in_parts(tmp_path):
    lines = read(tmp_path, "DZISAH, Tsatsu\n\nKodjo Gbeho\n", name=".txt")
    assert [each.entry for each in lines.entries] == ["DZISAH, Tsatsu", "Kodjo Gbeho"]
    [entry] = read(tmp_path, "Surname;First Name;DOB\nGbeho;Kodjo;03/02/1961\n", name=".csv").entries
    assert (entry.name, entry.entry) == ("Kodjo Gbeho", "Kodjo Gbeho, 03/02/1961")


@pytest.mark.parametrize(
    ("texts", "cause"),
    [
        ([""], "empty"),
        (["id,name\n"], "no entries"),
        (["<CONSOLIDATED_LIST/>"], "no entries"),
        (["<html><body>Not found</body></html>"], "neither"),
        (["who,born\nKodjo,1960\n"], "no column name"),
        (["surname,born\nGbeho,1960\n"], "no column name"),
        (["id,name\n1,\n"], "blank"),
        ([SIMPLE[:-20]], "list.csv:2"),
        ([UN[:-30]], "cut off"),
        ([gzip.compress(UN.encode())[:-30]], "cut off"),
        ([SDN[:-12]], "cut off"),
        ([SDN[:70]], "cut off"),
        ([SDN.partition("\n")[0] + "\n", ALT], "cut off"),
        ([ALT], "with sdn.csv"),
    ],
)
def test_a_file_that_is_cut_off_or_empty_is_refused(tmp_path, texts, cause):
    with pytest.raises(Invalid, match=cause):
        read(tmp_path, *texts, name="list.csv")


@pytest.mark.parametrize("first", ["name", "forename"])
def test_no_part_of_a_name_is_dropped(tmp_path, first):
    text = f"{first},second_name,surname,Alias 1,alias2\nJoseph,Rao,Kony,Zorro,Baron\n"
    [entry] = read(tmp_path, text, name=".csv").entries
    assert (entry.name, entry.aliases) == ("Joseph Rao Kony", ("Baron", "Zorro"))


def test_ofacs_file_cut_at_the_end_of_a_line_is_refused_even_at_first(book):
    cut = SDN.partition("\n")[0] + "\n"
    assert "cut off" in book.refused("screening", "import", book.file("sdn.csv", cut), "--list", "ofac")
    assert load(book, cut, "ofac", "--allow-fewer")["list"]["doubts"]


def test_the_published_lists(test_data, tmp_path):
    folder = test_data / "sanctions"
    un, ofac = (
        read_list([folder / "UN_consolidated.xml"]),
        read_list([folder / "sdn.csv", folder / "alt.csv"]),
    )
    assert (len(un.entries), len(ofac.entries), un.doubts, ofac.doubts) == (1003, 8976, [], [])
    assert sum(bool(each.birth_dates) for each in ofac.entries) > 4000
    assert "8,497 entries, and has 2" in read_list([folder / "sdn-excerpt.xml"]).doubts[0]


def test_an_import_replaces_the_list_and_says_what_changed(book):
    load(book, "id,name,dob\n1,Tsatsu Dzisah,\n2,Kodjo Gbeho,\n3,Zorro Quixote,\n")
    done = load(book, "id,name,dob\n1,Tsatsu Dzisah,\n2,Kodjo Gbeho,1961\n4,Selasi Tamakloe,\n")
    changes = [done[verb] for verb in ("added", "changed", "removed")]
    assert changes == [{"4": "Selasi Tamakloe"}, {"2": "Kodjo Gbeho"}, {"3": "Zorro Quixote"}]
    assert book.rows("audit", "list", "--action", "screening")[-1]["after"]["removed"] == done["removed"]
    [match] = book.rows("screening", "check", "Zorro Quixote", "TAMAKLOE Selassie")
    assert match.items() >= {"query": "TAMAKLOE Selassie", "list": "un", "entry": "4"}.items()
    assert "no entries" in book.refused(
        "screening", "import", book.file("e.csv", "id,name\n"), "--list", "un"
    )
    again = load(book, "id,name,dob\n4,Selasi Tamakloe,\n1,Tsatsu Dzisah,\n2,Kodjo Gbeho,1961\n")
    assert (again["list"]["version"], again["added"], again["changed"]) == (2, {}, {})


def test_a_table_cut_at_the_end_of_a_line_does_not_replace_the_whole(book):
    lines = ["id,name\n", *(f"{n},Person {n}\n" for n in range(100))]
    load(book, "".join(lines))
    half = book.file("half.csv", "".join(lines[:50]))
    assert "--allow-fewer" in book.refused("screening", "import", half, "--list", "un")
    assert book.rows("screening", "lists")[0]["entries"] == 100
    assert load(book, "".join(lines[:50]), "un", "--allow-fewer")["list"]["entries"] == 49


def test_a_file_of_names_is_checked_with_its_birth_dates_and_never_against_nothing(book):
    people = book.file("people.csv", "full_name,date_of_birth\nJoseph Kony,1961-09-18\nJoseph Kony,1965\n")
    assert "no screening list" in book.refused("screening", "check", "--file", people)
    load(book, "name,birth_date\nJoseph Rao Kony,1961\n")
    assert ["agrees" in each["why"] for each in book.rows("screening", "check", "--file", people)] == [True]
    assert len(book.rows("screening", "check", "--file", people, "--threshold", "0.7")) == 2
