"""A process that keeps its freed memory."""

import subprocess
import sys

import pytest

from speculapro.features.kernel.cells import COMPILED

# The first objects are made before the change, so arenas of both kinds are freed and used again.
BATCHES = """
import resource, sys
from speculapro.base.kernel.memory import keep_freed_memory

def make(seed):
    return [(seed + each, str(each)) for each in range(300_000)]

batch = make(0)
for _ in range(int(sys.argv[1])):
    keep_freed_memory()
for seed in range(6):
    before = resource.getrusage(resource.RUSAGE_SELF)
    del batch
    batch = make(seed)
    assert all(each == (seed + at, str(at)) for at, each in enumerate(batch))
print(resource.getrusage(resource.RUSAGE_SELF).ru_minflt - before.ru_minflt)
"""


def page_faults_in_last_batch(calls):
    return int(subprocess.check_output([sys.executable, "-c", BATCHES, str(calls)]))


@pytest.mark.skipif(not COMPILED, reason="needs a C compiler")
def test_later_batches_ask_linux_for_no_new_pages_however_often_it_is_turned_on():
    assert page_faults_in_last_batch(calls=2) < page_faults_in_last_batch(calls=0) / 10
