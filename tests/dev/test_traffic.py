from datetime import UTC, datetime, timedelta

from speculapro.dev import traffic
from speculapro.records.wire import encode, parse

END = datetime(2026, 3, 3, tzinfo=UTC)


def test_a_seed_gives_the_same_traffic():
    assert traffic.generate(50, END).records == traffic.generate(50, END).records
    assert traffic.generate(50, END).records != traffic.generate(50, END, seed=2).records


def test_records_are_readable_distinct_ordered_and_in_the_past():
    sent = traffic.generate(50, END)
    planted = sum(len(scheme.records) for scheme in sent.schemes)
    assert len({record.external_id for record in sent.records}) == 50 * 25 + planted
    assert [parse(encode(record)) for record in sent.records] == sent.records
    times = [record.occurred_at for record in sent.records]
    assert times == sorted(times)
    assert END - timedelta(days=traffic.DAYS) < times[0] < times[-1] < END
