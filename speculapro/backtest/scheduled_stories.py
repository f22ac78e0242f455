"""A scheduled rule's story is a backtest of its records. A hit belongs to the record that completes it."""

from collections.abc import Iterator
from datetime import date

from speculapro.backtest.scheduled import searching
from speculapro.engine.setup import Setup
from speculapro.records.entities import ENTITIES, PARTY_KINDS
from speculapro.records.hit import Hit
from speculapro.records.party import Party
from speculapro.rules.story import Story
from speculapro.workspace.parties.book import Designation, Details, KnownParty, sightings


def failures_of(setup: Setup, story: Story) -> list[str]:
    with searching(setup) as searches:
        searches.add([step.record for step in story.steps])
        outcomes = [outcome for _, outcome, _ in searches.run(_parties(story))]
    if errors := [error for outcome in outcomes for error in outcome.errors]:
        return [f"{story.steps[0].place}: the rule failed: {errors[0].message}"]
    hits = {_completed_by(story, hit): hit for outcome in outcomes for hit in outcome.hits}
    expected = {step.record.external_id for step in story.steps if step.hit}
    failures: dict[str, str] = {}  # the first of each line, which may be repeated
    for number, step in enumerate(story.steps, start=1):
        hit = hits.get(step.record.external_id)
        if step.hit and not hit:
            failures.setdefault(step.place, f"{step.place}: record {number} should hit and did not")
        elif hit and step.record.external_id not in expected:
            found = ", ".join(f"{name} = {value}" for name, value in hit.inputs.items())
            about = f"{hit.subject_type} {hit.subject_name}{found and ': '}{found}"
            failures.setdefault(step.place, f"{step.place}: record {number} hit and should not ({about})")
    return list(failures.values())


def _completed_by(story: Story, hit: Hit) -> str:
    """The last of its records to arrive. If it has none, its subject's last record before the run."""
    records, own = [step.record for step in story.steps], {record.external_id for record in hit.records}
    names = ENTITIES[hit.subject_type].reference
    about = [
        each
        for each in records
        if (
            each.external_id in own
            if own
            else names(each) == hit.subject and each.occurred_at <= hit.occurred_at
        )
    ]
    return (about or records)[-1].external_id


def _parties(story: Story) -> Iterator[KnownParty]:
    seen = sightings([step.record for step in story.steps])
    for kind in PARTY_KINDS:
        for ref in seen[kind].keys() | (story.customers.keys() if kind == "customer" else set()):
            told = story.told_of(kind, ref)
            yield kind, ref, seen[kind].get(ref), _details(told) if told else None


def _details(party: Party) -> Details:
    return Details(
        name=party.name,
        segment=party.segment,
        birth_date=date.fromisoformat(party.birth_date) if party.birth_date else None,
        nationality=party.nationality,
        risk_rating=party.risk_rating,
        kyc_level=party.kyc_level,
        opened_at=party.known_since,
        designations=[Designation(name) for name in party.designations],
        attributes=party.attributes,
    )
