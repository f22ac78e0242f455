import csv
import random

import pytest

from speculapro.names import births
from speculapro.names.entries import LOWEST_SCORE, THRESHOLD, Entry
from speculapro.names.index import Index
from speculapro.names.kernel.pairing import Search, near_words, ratio
from speculapro.names.words import words_of
from speculapro.workspace.screening.files import read_list, read_names


def best(asked, listed, born="", **facts):
    found = Index([Entry(entry="1", name=listed, **facts)]).matches(asked, born)
    return found[0] if found else None


def score(*names, **facts):
    return match.score if (match := best(*names, **facts)) else 0


# Model-labelled.
SAME = [
    ("AL-HASSAN MOHAMMED IBRAHIM", "MOHAMMED IBRAHIM ALHASSAN", "joined"),
    ("Alhassan Mohammed Ibrahim", "Mohammed Ibrahim al-Hassan", "another order"),
    ("K. Dzisah", "Kwabena Dzisah", "initial"),
    ("Kwabena Tsatsu Dzisah", "K.T. Dzisah", "initial"),
    ("KT Dzisah", "Kwabena Tsatsu Dzisah", "initial"),
    ("Alhaji Dr. Garba Shekarau", "Garba SHEKARAU", "only in the screened name: alhaji, dr"),
    ("Oluwa Seun Adekanye", "Oluwaseun Adekanye", "joined"),
    ("Tewoldemedhin Adekanye", "Tewolde Medhin Adekanye", "split"),
    ("Abdulatif Gwarzo", "Abdul Latif Gwarzo", "split"),
    ("Abd al-Rahman Gwarzo", "Abdulrahman Gwarzo", "joined"),
    ("Wanjiru Gathongo", "Wanjiru Gatohngo", "swapped"),
    ("Chukwuemeka Ojukwu", "Chukwuemeka Ojukwa", "other vowels"),
    ("Aboubacar Chekau", "Abubakar Shekau", "another spelling"),
    ("Ousmane Jallow Kebbeh", "Usman Diallo Kebe", "another spelling"),
    ("Maxamed Cabdullaahi Xasan", "Mohamed Abdullahi Hassan", "another spelling"),
    ("Ọláwálé Ṣóyínká", "Olawale Soyinka", "the same"),
    ("Ɔsɛi Ɗanjuma Ƙaita", "Osei Danjuma Kaita", "the same"),
    ("Сергей Шойгу", "Sergei Shoigu", "another spelling"),
    ("صدام حسين التكريتي", "Saddam Hussein Al-Tikriti", "another script"),
    ("习近平", "Xi Jinping", "joined"),
    ("Zenturo Trading Limited", "ZENTURO TRADING LTD.", "the same"),
    ("OOO Zenturo Neft", "Zenturo Neft Limited Liability Company", "the same"),
    ("Zenturo Neft S.A.R.L.", "Zenturo Neft", "only in the screened name: sarl"),
    ("QRV Zenturo", "Q.R.V. Zenturo", "the same"),
    ("Zenturo Relief Foundation", "Zenturo Relief Foundation (ZRF)", "the same"),
    ("Joseph Kony", "KONY, Joseph Rao", "only in the listed name: rao"),
    ("Jo\u200bseph K\u043eny", "Joseph Kony", "the same"),
    ("J\u043es\u0435\u0440h Kony", "Joseph Kony", "the same"),
    ("JOSEPH KONY 0244123456", "Joseph Kony", "only in the screened name"),
    ("General Petroleum Corporation", "GENERAL PETROLEUM CORPORATION", "the same"),
    ("Momodou Jagne", "Mamadou Diagne", "another spelling"),
    ("Kweku Jamfi", "Kwaku Gyamfi", "another spelling"),
    ("Femi Ogunleye", "Olufemi Ogunleye", "another spelling"),
    ("Maxamed Xaashi", "Mohamed Hashi", "another spelling"),
    ("William arap Ruto", "William Rutto", "another spelling"),
]
DIFFERENT = [
    ("Aminu Dantata", "Amina Dantata"),
    ("Mohammed Ibrahim", "Mohammad Ibrahim Omari"),
    ("Hassan Abdi", "Hussein Abdi"),
    ("Mahmoud Bello", "Mohammed Bello"),
    ("Kofi Mensah", "Kojo Mensah"),
    ("Abubakar Musa", "Abubakar Mohammed Shekau"),
    ("Grace Kony", "Joseph Kony"),
    ("Kony", "Joseph Kony"),
    ("Hassan", "Hassan"),
    ("J. Mwangi", "John Mwangi"),
    ("Fatuma Ali Omar", "Ahmed Ali Omar"),
    ("Golden Star Trading Ltd", "Red Star Trading Ltd"),
    ("Zenturo Fund 12", "Zenturo Fund 13"),
    ("General Electric", "Electric"),
    ("", "Joseph Kony"),
    ("Mr. & Mrs.", "Joseph Kony"),
]


@pytest.mark.parametrize(("asked", "listed", "why"), SAME)
def test_one_name_written_two_ways_matches_and_says_how(asked, listed, why):
    assert score(asked, listed) >= THRESHOLD
    assert why in best(asked, listed).why


@pytest.mark.parametrize(("asked", "listed"), DIFFERENT)
def test_two_names_do_not_match(asked, listed):
    assert score(asked, listed) < THRESHOLD


def test_common_names_weigh_less_than_rare_ones():
    assert 1 == score("Tsatsu Dzisah", "Tsatsu Dzisah") > score("Mohammed Ali", "Mohammed Ali") >= THRESHOLD
    assert score("Tsatsu Dzisah", "Tsatsu Dzisah Gbeho") >= THRESHOLD > score("Musa Ali", "Musa Ali Gbeho")
    crowd = [Entry(entry=str(n), name=f"Tsatsu Dzisah {n}") for n in range(2, 500)]
    [crowded, *_] = Index([Entry(entry="1", name="Tsatsu Dzisah"), *crowd]).matches("Tsatsu Dzisah")
    assert crowded.score < 1 and "common" in crowded.why


def test_a_birth_date_that_disagrees_lowers_the_score_and_one_that_agrees_raises_it():
    asked = ("1970-03-04", "1970", "", "1971-01-01", "1975", "1995-03-04")
    scores = [score("Joseph Kony", "Joseph Rao Kony", each, birth_dates=("04 Mar 1970",)) for each in asked]
    assert scores == sorted(set(scores), reverse=True)
    assert scores[2] >= THRESHOLD > scores[-1]
    assert best("Tsatsu Dzisah", "Tsatsu Dzisah", "1900-01-01", birth_dates=("1970",)).score == 1
    assert "differ by 24 years" in best("Tsatsu Dzisah", "Tsatsu Dzisah", "1995", birth_dates=("1970",)).why


@pytest.mark.parametrize(
    ("listed", "verdict"),
    [
        *(
            (text, "is the same")
            for text in ("1970-3-04", "04 Mar 1970", "04/03/1970", "3/4/1970", "19700304")
        ),
        *((text, "agrees") for text in ("1970", "Mar 1970", "1968 to 1972", "circa 1972", "1970-13-40")),
        *((text, "differ") for text in ("1972", "05 Mar 1970", "01 Jan 1980 to 31 Dec 1981")),
        *((text, None) for text in ("30-35 years old", "24/06/1402 (Hijri Calendar)", "")),
    ],
)
def test_birth_dates_as_lists_write_them(listed, verdict):
    words = births.compare("1970-03-04", (listed,)).words
    assert verdict in words if verdict else not words


def test_a_weak_alias_counts_for_less():
    weak = {"weak_aliases": ("Tsatsu Dzisah", "Terminator")}
    assert 1 > score("Tsatsu Dzisah", "Bosco Ntaganda", **weak) >= THRESHOLD
    assert 0 < score("Terminator", "Bosco Ntaganda", **weak) < THRESHOLD


@pytest.mark.parametrize("seed", range(4))
def test_the_index_finds_what_comparing_with_every_name_finds(seed):
    chance = random.Random(seed)
    syllables = ["ka", "mo", "dzi", "sha", "ou", "lu", "ben", "ri", "ng", "toh"]
    stock = ["".join(chance.choices(syllables, k=chance.randint(1, 5))) for _ in range(40)]
    stock += ["ali", "mohammed", "muhammad", "al", "k", "m", "km", "ltd", "dr", "abdul", "rahman"]

    def altered(name):
        at, kind = chance.randrange(len(name)), chance.randrange(6)
        changes = (name[at + 1 :], "a" + name[at:], name[at + 1 : at + 2] + name[at] + name[at + 2 :])
        text = name[:at] + (*changes, " " + name[at:], name[at:].replace(" ", "", 1), name[at:])[kind]
        return " ".join(chance.sample(words := text.split() + chance.sample(stock, kind % 2), len(words)))

    names = list({" ".join(chance.choices(stock, k=chance.randint(1, 5))): 0 for _ in range(150)})
    index, matched = Index(Entry(entry=str(n), name=each) for n, each in enumerate(names)), 0
    every_word = {each: None for listed in index._names for each in listed}
    for asked in map(altered, chance.choices(names, k=120)):
        wholes, pieces = index._lexicon.pieces(words_of(asked))
        for each in wholes:
            assert len(index._lexicon._near(each.word, True)) == len(near_words(each.word, every_word)), asked
        search, expected = Search(wholes, pieces), {}
        for listed, (entry, _, _) in zip(index._names, index._origins, strict=True):
            if search.pair(listed):
                value = round(ratio(search.shared, search.cost) * search.factor, 3)
                expected |= {entry.entry: value} if value >= expected.get(entry.entry, LOWEST_SCORE) else {}
        search.close()
        assert {each.entry: each.score for each in index.matches(asked)} == expected, asked
        matched += bool(expected)
    assert matched > 40


def test_a_name_as_long_as_is_allowed_is_screened():
    name = " ".join(f"{a}{b}o" for a in "bcdfghjklmnpqrs" for b in "aeiouywvxztsrqpn")
    assert score(name, name) > THRESHOLD


def test_the_labelled_pairs(test_data):
    with (test_data / "names/pairs.csv").open() as file:
        pairs = list(csv.DictReader(file))
    said = [(score(it["name1"], it["name2"]) >= THRESHOLD, it["is_match"] == "true") for it in pairs]
    right = said.count((True, True))
    assert 2 * right / (2 * right + said.count((True, False)) + said.count((False, True))) >= 0.8


@pytest.mark.slow
def test_altered_names_are_found_on_the_un_list_and_others_are_not(test_data):
    index = Index(read_list([test_data / "sanctions/UN_consolidated.xml"]).entries)
    original, altered = (list(read_names(test_data / f"names/un_{it}.csv")) for it in ("original", "altered"))
    found = [
        wanted[0].entry in {each.entry for each in index.matches(changed.name, least=THRESHOLD)}
        for listed, changed in zip(original, altered, strict=True)
        if (wanted := index.matches(listed.name, least=THRESHOLD))
    ]
    assert len(found) >= 680 and sum(found) >= 0.99 * len(found)
    unlisted = list(read_names(test_data / "names/unlisted.csv"))[::5]
    assert sum(bool(index.matches(each.name, least=THRESHOLD)) for each in unlisted) <= 0.0005 * len(unlisted)
