import json
import logging
import random

import pytest

from speculapro.base.telemetry import log
from speculapro.base.telemetry.metrics import DELAY, LAG, PARTITIONS, Metrics

HOSTILE = 'a "b"\nlevel=ERROR \x1b[2J\u2028'


@pytest.fixture(autouse=True)
def _logging_left_as_it_was(monkeypatch):
    monkeypatch.setattr(logging.root, "handlers", [])
    monkeypatch.setattr(log, "_format", "logfmt")
    monkeypatch.setattr(log, "_context", {})


def test_a_logfmt_line_keeps_users_text_as_one_value(capsys):
    log.warn("stream: rule error", tenant="acme", count=2, err=HOSTILE)
    line = capsys.readouterr().err.removesuffix("\n")
    assert line.isprintable()
    assert line.endswith(
        f' level=WARN msg="stream: rule error" tenant=acme count=2 err={json.dumps(HOSTILE)}'
    )


def test_json_lines_carry_the_context_and_libraries_warnings(capsys):
    log.configure("json", worker=3)
    logging.getLogger("library").warning("%s happened", HOSTILE)
    entry = json.loads(capsys.readouterr().err)
    assert (entry["level"], entry["msg"], entry["worker"]) == ("WARN", f"{HOSTILE} happened", 3)


def test_a_password_in_an_error_is_hidden():
    assert log.describe(OSError("no redis://me:p@ss@host:1\nnow")) == "OSError: no redis://me:***@host:1 now"


def test_a_throttle_lets_each_kind_through_once():
    throttle = log.Throttle(3600)
    assert [throttle.allows(key) for key in "aaba"] == [True, False, True, False]


def test_observing_a_batch_equals_observing_each_value():
    rng = random.Random(1)
    values = [rng.choice([0, 0.001, 0.25, 1, 3600, 4000, rng.random()]) for _ in range(500)]
    each, together = Metrics(), Metrics()
    for value in values:
        each.observe(DELAY, value)
    together.observe_all(DELAY, values)
    assert together.histograms[DELAY.name, ()] == pytest.approx(each.histograms[DELAY.name, ()])


def test_replacing_a_gauge_drops_only_its_own_old_series():
    metrics = Metrics()
    metrics.set(PARTITIONS, 2)
    metrics.replace(LAG, {"0": 1, "1": 2})
    metrics.replace(LAG, {"1": 5})
    assert (metrics.total(LAG), metrics.total(PARTITIONS)) == (5, 2)
