"""A process that keeps its freed memory."""

import json
import os
import platform
import subprocess
import sys

import pytest

from speculapro.features.kernel.cells import COMPILED

# The first objects are made before the change, so arenas of both kinds are freed and used again.
BATCHES = """
import resource, sys
import psutil
from speculapro.base.kernel.memory import keep_freed_memory

def make(seed, count):
    return [(seed + each, str(each)) for each in range(count)]

batch = make(0, 30_000)
for _ in range(int(sys.argv[1])):
    keep_freed_memory()
for seed in range(5):
    before = resource.getrusage(resource.RUSAGE_SELF).ru_minflt
    del batch
    batch = make(seed, 400_000)
    assert all(each == (seed + at, str(at)) for at, each in enumerate(batch))
print([resource.getrusage(resource.RUSAGE_SELF).ru_minflt - before, psutil.Process().memory_info().rss])
"""


def last_batch(calls):
    """Its page faults, and the size of the process after it."""
    env = os.environ | {"GLIBC_TUNABLES": "glibc.malloc.hugetlb=1"} if calls else None  # as on RHEL
    return json.loads(subprocess.check_output([sys.executable, "-c", BATCHES, str(calls)], env=env))


@pytest.mark.skipif(not COMPILED or platform.libc_ver()[0] != "glibc", reason="needs a C compiler and glibc")
def test_later_batches_reuse_the_first_ones_pages_however_often_it_is_turned_on():
    (usual_faults, usual_size), (faults, size) = last_batch(calls=0), last_batch(calls=2)
    assert faults < usual_faults / 10
    assert size < usual_size * 1.3
