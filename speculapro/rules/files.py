"""Loads rules from files, directories, the packs and an editor's text."""

import math
from collections.abc import Iterable, Iterator
from difflib import get_close_matches
from functools import cache
from pathlib import Path

import msgspec

from speculapro.base.errors import Action, Field, Invalid, NotFound, UsageError
from speculapro.base.yaml_file import Document, parse_documents, read_documents, suggest
from speculapro.rules.definition import Rule, build
from speculapro.rules.query import check_query
from speculapro.rules.schema import InvalidRule, RuleInFile, WrittenRule
from speculapro.rules.story import Story, read_story

_PACKS = Path(__file__).parent / "packs"
DRAFT = "draft"  # stands for the file's name in messages
MAX_DRAFT_CHARS = 100_000
MAX_DRAFT_RECORDS = 10_000


def load_rules(paths: Iterable[str | Path]) -> list[Rule]:
    """Raises Invalid with a message for every rule that is wrong."""
    rules: list[Rule] = []
    places: dict[str, str] = {}
    problems: list[str] = []
    for path in _files(paths):
        documents = read_documents(path)
        if not documents:
            problems.append(f"{path}: the file holds no rule; a rule needs at least id and when")
        for document in documents:
            try:
                rule = _read_rule(document)
                if rule.id in places:
                    raise document.error(("id",), f"{rule.id} is also at {places[rule.id]}; rename one")
            except Invalid as error:
                problems.append(str(error))
            else:
                places[rule.id] = document.place("id")
                rules.append(rule)
    if problems:
        raise Invalid("\nerror: ".join(problems))
    return rules


def load_draft(text: str) -> Rule:
    """One rule, within tighter bounds than a file's, since a shared process reads it. Raises Invalid."""
    if len(text) > MAX_DRAFT_CHARS:
        raise Invalid(f"{DRAFT}:1: the text is longer than {MAX_DRAFT_CHARS:,} characters; shorten it")
    documents = parse_documents(text, DRAFT)
    if not documents:
        raise Invalid(f"{DRAFT}:1: there is no rule here; a rule needs at least id and when")
    if len(documents) > 1:
        raise documents[1].error((), "a second rule starts here; take one at a time")
    return _read_rule(documents[0], MAX_DRAFT_RECORDS)


def pack_names() -> list[str]:
    return sorted(path.stem for path in _PACKS.glob("*.yaml"))


def packs_called(name: str) -> list[str]:
    """The name `all` stands for every pack."""
    if name != "all" and name not in pack_names():
        raise UsageError(f"there is no pack {name!r}; {suggest(name, [*pack_names(), 'all'])}")
    return pack_names() if name == "all" else [name]


def pack_paths(name: str) -> list[Path]:
    return [_PACKS / f"{pack}.yaml" for pack in packs_called(name)]


def load_pack(name: str) -> list[Rule]:
    return load_rules(pack_paths(name))


@cache
def packed_rules() -> dict[str, list[Rule]]:
    """By pack. They are read once, and shared."""
    return {name: load_pack(name) for name in pack_names()}


def packed_rule(rule_id: str) -> Rule:
    rules = {rule.id: rule for rule in load_pack("all")}
    if rule_id not in rules:
        nearest = get_close_matches(rule_id, rules, n=1)
        remedy = (f"did you mean {nearest[0]}?",) if nearest else ("see ", Action("rules packs"), ".")
        raise NotFound(
            f"no pack has a rule {rule_id!r}; ", *remedy, " For one of your own, give ", Field("workspace")
        )
    return rules[rule_id]


def _files(paths: Iterable[str | Path]) -> Iterator[Path]:
    seen: set[Path] = set()
    for path in map(Path, paths):
        for file in _directory(path) if path.is_dir() else [path]:
            if file.resolve() not in seen:
                seen.add(file.resolve())
                yield file


def _directory(path: Path) -> list[Path]:
    found = sorted(
        file
        for file in path.rglob("*")
        if file.suffix.lower() in (".yaml", ".yml")
        and not any(part.startswith(".") for part in file.relative_to(path).parts)
    )
    if not found:
        raise Invalid(f"{path}: the directory holds no .yaml or .yml file")
    return found


def _read_rule(document: Document, most_records: float = math.inf) -> Rule:
    fields = msgspec.structs.asdict(document.convert(RuleInFile))
    stories = fields.pop("tests")
    try:
        rule = build(WrittenRule(**fields))
        if rule.schedule and rule.schedule.sql and Path(document.source).parent != _PACKS:
            check_query(rule.schedule.sql, rule.params)  # it takes a process, and the packs have been tested
    except InvalidRule as error:
        raise document.error(error.keys, str(error), error.up_to) from None
    tests: list[Story] = []
    for index, written in enumerate(stories):
        tests.append(story := read_story(written, document, index))
        _check_names(rule, story, document, index)
        if sum(len(each.steps) for each in tests) > most_records:
            raise document.error(("tests", index), f"the stories have over {most_records:,} records in all")
    return msgspec.structs.replace(rule, tests=tuple(tests), source=document.text)


def _check_names(rule: Rule, story: Story, document: Document, index: int) -> None:
    """A misspelt name would leave the story testing something else."""
    for key, used, known in (
        ("params", story.params, rule.params),
        ("lists", story.lists, rule.lists),
        ("watchlists", story.watchlists, rule.watchlists),
        ("features", {name for step in story.steps for name in step.features}, rule.features),
    ):
        for name in used:
            if name not in known:
                remedy = suggest(name, sorted(known)) if known else "remove it"
                raise document.error(("tests", index, key, name), f"the rule has no {key}.{name}; {remedy}")
    try:
        if story.params:
            rule.with_params(story.params)
    except InvalidRule as error:
        raise document.error(("tests", index, "params"), f"with these params, {error}") from None
