import json

import pytest

from speculapro.base.errors import UserError
from speculapro.rules.definition import from_document
from speculapro.rules.files import load_pack, load_rules

RULE = """\
id: custom.split_cash
params: {threshold: 50000.0, count: 3}
features:
  cash:
    entity: customer
    agg: sum
    window: 24h
when: features.cash >= params.threshold
"""
WHEN = "features.cash >= params.threshold"


@pytest.fixture
def load(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)

    def load(text):
        (tmp_path / "r.yaml").write_text(text)
        return load_rules(["r.yaml"])

    return load


def test_keys_that_are_left_out_have_their_defaults(load):
    (rule,) = load("id: a\nwhen: txn.amount > 1.0")
    assert (rule.scope, rule.severity, rule.action, rule.score) == ("customer", "medium", "alert", 0)
    assert (rule.realtime, rule.statuses) == (False, ("completed", "pending"))


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ("window", "windw", "r.yaml:7: unknown key 'windw'; did you mean window?"),
        ("24h", "200d", "r.yaml:7: feature cash: window 200d is outside"),
        ("sum", "distinct_customers", "r.yaml:6: feature cash: distinct_customers is for a device"),
        ("24h", "24h\n    type:", "r.yaml:8: type has no value"),
        ("24h", "24h\n    where: device.is_new", "r.yaml:8: feature cash: where:"),
        ("24h", "24h\n    where: txn.ip_is_new", "where reads only the record's own fields"),
        ("  cash:", "  24h-cash:", "r.yaml:4: '24h-cash' cannot be read in a condition"),
        ("custom.split_cash", "Split Cash", "r.yaml:1: id must be"),
        ("when:", "action: block\nwhen:", "r.yaml:8: only a real-time decision can block"),
        ("when:", "on_error: fallback\nwhen:", "r.yaml:8: only a real-time decision has a fall-back"),
        ("when:", "on_error: block\nwhen:", "r.yaml:8: on_error"),
        ("when:", "statuses: []\nwhen:", "r.yaml:8: statuses is empty"),
        ("when:", "score: 9999999999\nwhen:", "r.yaml:8: score must be from"),
        ("50000.0", "50,000.0", "r.yaml:2: parameter '000.0' has no value; write numbers without commas"),
        ("3}", "[5,000]}", "r.yaml:2: parameter 'count' mixes text with other values"),
        ("3}", "1e30}", "r.yaml:2: parameter 'count' is over 10^15"),
        (WHEN, "features.cahs > 1.0", "did you mean cash?"),
        (WHEN, "features.other > 1.0", "declare it under features"),
        (WHEN, "txn.amount * 2 > 1.0", "2.0"),
        (WHEN, "txn.amount", "r.yaml:8: when:"),
        (WHEN, 'txn.type == "Cash_In"', "cash_in"),
        (WHEN, "! device.is_new", "r.yaml:8: YAML misreads"),
    ],
)
def test_a_mistake_is_refused_with_its_line_and_remedy(load, old, new, message):
    with pytest.raises(UserError) as refusal:
        load(RULE.replace(old, new))
    assert message in str(refusal.value)


def test_a_version_saved_before_on_error_existed_keeps_its_text(load):
    released = (
        '{"id":"a","description":"","scope":"customer","severity":"medium","action":"alert","score":0,'
        '"realtime":true,"statuses":["completed","pending"],"params":{},"features":{},"when":"true"}'
    )
    text = "id: a\nrealtime: true\nwhen: 'true'\n"
    same = [*load(text), *load(text + "on_error: skip"), from_document(json.loads(released))]
    assert [(rule.canonical, rule.on_error) for rule in same] == [(released, "skip")] * 3
    (asking,) = load(text + "on_error: fallback")
    assert from_document(asking.document).on_error == "fallback"


def test_a_wrong_condition_gets_a_caret(load):
    with pytest.raises(UserError) as refusal:
        load(RULE.replace(WHEN, "txn.amout > 1.0"))
    reason, text, caret = str(refusal.value).splitlines()
    assert "did you mean amount?" in reason
    assert text.index("amout") == caret.index("^")


@pytest.mark.parametrize(
    ("story", "message"),
    [
        ("records: [{amout: 5}]", "r.yaml:11: unknown key 'amout'; did you mean amount?"),
        ("records: [{amount: -5}]", "r.yaml:11: amount: must not be negative"),
        ("records: [{at: noon}]", "r.yaml:11: at 'noon' is not a span of time"),
        ("records: [{at: -999999d}]", "r.yaml:11:"),
        ("records: [{repeat: 1000000000}]", "at most 10,000 records"),
        ("records: []", "needs at least one record"),
        ("records: [{features: {cahs: 1}}]", "the rule has no features.cahs; did you mean cash?"),
        ("records: [{}]\n    params: {treshold: 1.0}", "did you mean threshold?"),
        ("records: [{}]\n    params: {threshold: high}", "r.yaml:12: with these params"),
        ("records: [{}]\n    lists: {watched: [a]}", "the rule has no lists.watched"),
        ("records: [{}]\n    timezone: Mars/Base", "timezone 'Mars/Base'"),
        ("records: [{}]\n    currency: CEDI", "not an ISO 4217"),
    ],
)
def test_a_mistake_in_a_story_is_refused_when_the_file_is_read(load, story, message):
    with pytest.raises(UserError) as refusal:
        load(f"{RULE}tests:\n  - name: a\n    {story}\n")
    assert message in str(refusal.value)


def test_every_wrong_rule_is_reported_at_once(load):
    with pytest.raises(UserError) as refusal:
        load(f"{RULE}---\n{RULE}---\nid: b\n")
    assert str(refusal.value).splitlines() == [
        "r.yaml:10: custom.split_cash is also at r.yaml:1; rename one",
        "error: r.yaml:19: when is missing; add it",
    ]


def test_an_empty_file_or_directory_is_refused(load, tmp_path):
    with pytest.raises(UserError, match=r"holds no \.yaml"):
        load_rules([tmp_path])
    with pytest.raises(UserError, match="holds no rule"):
        load("# to come\n")


def test_a_directory_gives_each_visible_rule_file_once(tmp_path):
    for name in ("a.yaml", "sub/b.YML", ".hidden/c.yaml", "._a.yaml", "notes.txt"):
        (tmp_path / name).parent.mkdir(exist_ok=True)
        (tmp_path / name).write_text(f"id: {name[name.rindex('.') - 1]}\nwhen: device.is_new")
    assert [rule.id for rule in load_rules([tmp_path, tmp_path / "a.yaml"])] == ["a", "b"]


def test_layout_defaults_and_stories_do_not_change_a_rule(load):
    (plain,) = load(RULE)
    reworded = RULE.replace("threshold: 50000.0, count: 3", "count: 3, threshold: 5e4").replace(
        "when:", "when: >\n "
    )
    (same,) = load(f"# note\nstatuses: [pending, completed]\n{reworded}tests: [{{name: a, records: [{{}}]}}]")
    assert same.canonical == plain.canonical


def test_the_type_of_a_parameter_is_part_of_the_rule(load):
    assert load(RULE)[0].canonical != load(RULE.replace("count: 3", "count: 3.0"))[0].canonical


def test_every_pack_rule_survives_being_stored():
    for rule in load_pack("all"):
        stored = from_document(json.loads(json.dumps(rule.document)))
        assert stored.canonical == rule.canonical
        assert {name: each.key for name, each in stored.features.items()} == {
            name: each.key for name, each in rule.features.items()
        }


def test_a_stored_rule_with_a_key_from_a_later_release_is_refused(load):
    with pytest.raises(UserError, match="cannot be read by this release"):
        from_document(load(RULE)[0].document | {"moon_phase": "daily"})
