import pytest

from speculapro.base.errors import Invalid, NotFound, UsageError
from speculapro.rules.files import load_draft, load_pack
from speculapro.workspace.rules import drafts, sources
from tests.support.database import ALL_ROWS

RULE = """\
# Agreed with the committee.
id: r
params: {limit: 5.0}
when: txn.amount > params.limit  # strictly
"""
STORIES = "tests:\n  - name: six\n    records: [{amount: 6, hit: true}]\n"
MANY = "  - {name: many, records: [{repeat: 5001}]}\n"


def forget_sources(book):
    query = "DELETE FROM rule_sources WHERE workspace_id = %s"
    book.run(book.connect(ALL_ROWS).execute(query, [book.workspace.id]))


@pytest.mark.parametrize(
    ("text", "line", "message"),
    [
        ("id: r\nwhen: >-\n  txn.amount > 1.0\n  && txn.amont > 2.0\n  && true\n", 4, "amont"),
        ("id: r\nwhen: | # why\n\n  txn.amount > 1.0 &&\n\n  nope\n", 6, "nope"),
        ("id: r\nwhen: txn.amount > 1.0\n  && true\n  && nope\n", 4, "nope"),
        ('id: r\nwhen: "txn.type == \\"a\\" &&\n  nope &&\n  true"\n', 3, "nope"),
        ("id: r\nwhen: >-\n  true &&\n  txn.amount >\nscore: 1\n", 4, "when"),
        (
            "id: r\nwhen: features.n > 1\nfeatures:\n  n:\n    entity: customer\n    agg: count\n"
            "    window: 1h\n    where: >-\n      true &&\n      nope\n",
            10,
            "nope",
        ),
        ("id: r\nwhen: 'true'\nscor: 1\n", 3, "did you mean score"),
        ("id: r\n\twhen: x\n", 2, "not valid YAML"),
        ("id: r\n# \0\n", 2, "not valid YAML"),
        ("id: r\n# \ud800\n", 2, "not valid YAML"),
        (RULE + "tests:\n  - name: s\n    records:\n      - {amount: 1}\n      - {every: x}\n", 9, "span"),
        (f"{RULE}---\n{RULE}", 7, "one at a time"),
        (f"{RULE}tests:\n{MANY * 2}", 7, "10,000 records"),
        ("# only this", 1, "no rule"),
        ("#" * 100_001, 1, "longer than"),
    ],
    ids=lambda value: ascii(value)[:20],
)
def test_a_problem_is_given_at_its_line(book, text, line, message):
    [problem] = book.run(drafts.check_draft(book.by(), text)).problems
    assert problem.line == line and message in problem.message


def test_a_wrong_draft_is_not_saved(book):
    with pytest.raises(Invalid, match=r"^line 2: when"):
        book.run(drafts.save_draft(book.by(), "id: r\nwhen: nope"))
    assert book.rows("rules", "list") == []


def test_new_stories_change_the_text_and_make_no_version(book):
    by = book.by()
    assert book.run(drafts.check_draft(by, RULE + STORIES)) == drafts.CheckedDraft("r", 1, [])
    texts = (RULE, RULE + STORIES, (RULE + STORIES).replace("\n", "\r\n"))
    saved = [book.run(drafts.save_draft(by, text)) for text in texts]
    assert [(each.version, each.is_new) for each in saved] == [(1, True), (1, False), (1, False)]
    assert book.cli("rules", "show", "r", "--source").stdout == RULE + STORIES
    [edit] = [entry for entry in book.rows("audit", "list") if entry["action"] == "rule.edit_text"]
    assert (edit["before"]["text"], edit["after"]["text"]) == (RULE, RULE + STORIES)


def test_a_file_brings_new_stories_but_takes_none_away(book):
    for text in (RULE, RULE + STORIES, RULE):
        book.deploy(text)
    assert book.run(sources.rule_source(book.by(), "r")) == sources.Source("r", 1, RULE + STORIES, "saved")


def test_each_rule_of_a_file_keeps_its_own_text(book):
    other = RULE.replace("id: r", "id: s") + "# The end.\n"
    book.deploy(f"{RULE}---\n---\n{other}...\n---\n{{id: t, when: 'true'}}")
    texts = [book.run(sources.rule_source(book.by(), rule)).text for rule in "rst"]
    assert texts == [RULE, other, "{id: t, when: 'true'}\n"]


def test_a_packs_texts_are_its_rules():
    for rule in load_pack("all"):
        alone = load_draft(rule.source)
        assert (alone.canonical, len(alone.tests)) == (rule.canonical, len(rule.tests))


def test_a_version_without_a_text_has_the_packs_or_a_generated_one(book):
    by = book.by()
    book.deploy(RULE)
    book.cli("rules", "install", "limits")
    kept = book.run(sources.rule_source(by, "limits.daily"))
    forget_sources(book)
    packed, generated = (book.run(sources.rule_source(by, rule)) for rule in ("limits.daily", "r"))
    assert (kept.origin, packed.origin, generated.origin) == ("saved", "pack", "generated")
    assert packed.text == kept.text and "tests:" in kept.text
    assert load_draft(generated.text).canonical == load_draft(RULE).canonical
    assert {each.pack for each in book.run(sources.list_packs(by)) if each.is_installed} == {"limits"}


def test_installing_again_keeps_added_stories(book):
    by = book.by()
    book.cli("rules", "install", "limits")
    text = book.run(sources.rule_source(by, "limits.daily")).text + "  - {name: ours, records: [{}]}\n"
    book.run(drafts.save_draft(by, text))
    book.cli("rules", "install", "limits")
    assert book.run(sources.rule_source(by, "limits.daily")).text == text


def test_versions_are_compared_line_by_line(book):
    by = book.by()
    book.deploy(RULE)
    assert {line.kind for line in book.run(sources.diff_versions(by, "r")).lines} == {"added"}
    forget_sources(book)
    for limit in ("6.0", "7.0"):
        book.deploy(RULE.replace("5.0", limit))
    diff = book.run(sources.diff_versions(by, "r"))
    assert (diff.old, diff.new, diff.changed) == (2, 3, ["params.limit"])
    assert diff.lines[1:4] == [
        sources.DiffLine("same", 2, 2, "id: r"),
        sources.DiffLine("removed", 3, None, "params: {limit: 6.0}"),
        sources.DiffLine("added", None, 3, "params: {limit: 7.0}"),
    ]
    printed = book.cli("rules", "diff", "r", "--from", 1, "--to", 2).stdout.splitlines()
    changes = [line for line in printed if not line.startswith(" ")]
    assert changes == ["--- r version 1", "+++ r version 2", "-  limit: 5.0", "+  limit: 6.0"]


def test_a_rule_and_version_are_checked(book):
    book.deploy(RULE)
    for rule, version, error in (("r", 2, NotFound), ("r", 10**30, UsageError), ("r\0", 1, UsageError)):
        with pytest.raises(error):
            book.run(sources.rule_source(book.by(), rule, version))
