from types import SimpleNamespace

import pytest

from speculapro.base.settings import from_mapping
from speculapro.consumer.sizing import BatchSize


def batch(records, cpu_s, workspaces=1, setups_loaded=0):
    counts = {"workspaces": workspaces, "setups_loaded": setups_loaded}
    return SimpleNamespace(polled=range(records), cpu_s=cpu_s, busy_s=cpu_s, **counts)


@pytest.mark.parametrize(
    ("setting", "workspaces", "expected"),
    [
        ("", 0, (2000, 8)),
        ("", 7, (2000, 8)),
        ("", 20, (5120, 3)),
        ("", 500, (16_000, 1)),
        ("2000", 20, (2000, 8)),
        ("2000", 500, (2000, 1)),  # beginning eight would outlast their lease, again and again
    ],
)
def test_many_workspaces_get_fewer_and_larger_batches_from_the_first(setting, workspaces, expected):
    size = BatchSize(from_mapping({"SP_STREAM_BATCH_MAX": setting}), cautious=False)
    assert size.for_traffic_of(workspaces) == expected


def test_costly_records_shrink_a_batch_and_the_workspaces_own_cost_does_not():
    size = BatchSize(from_mapping({}), cautious=False)
    assert not size.learn_from(batch(16_000, 5.0, workspaces=500))
    assert not size.learn_from(batch(16_000, 40.0, workspaces=500, setups_loaded=500))
    assert size.learn_from(batch(16_000, 40.0, workspaces=500))
    assert size.for_traffic_of(500)[0] < 2000
    for _ in range(5):
        size.learn_from(batch(size.for_traffic_of(500)[0], 3.0, workspaces=500))
    assert size.for_traffic_of(500)[0] == 16_000


def test_a_worker_that_has_crashed_starts_small_and_doubles():
    size = BatchSize(from_mapping({}), cautious=True)
    size.learn_from(batch(size.for_traffic_of(500)[0], 0.1))
    assert size.for_traffic_of(500)[0] == 64
