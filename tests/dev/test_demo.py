import signal
import subprocess

import psutil
import pytest

from speculapro.dev.supervised import child_environment
from tests.support.stack import SPECULAPRO, eventually, is_running, speculapro


def test_the_demo_catches_every_scheme_and_explains_it(tmp_path):
    unusable = {"SP_DB_URL": "not a URL", "TMPDIR": str(tmp_path)}
    printed = " ".join(speculapro("demo", "--customers", "100", env=unusable).stdout.split())

    assert "Caught 8 of 8 planted schemes among 100 customers, with 0 other alerts." in printed
    assert "rule structuring.split_cash_in: " in printed
    assert "largest_24h=17500.0 reported_24h=0.0" in printed and ", against threshold=50000.0" in printed
    assert "sends 900.00 GHS (no rule hit) review the same again, just after a SIM swap" in printed
    assert "(takeover.sim_swap)" in printed
    assert "2,546 records were checked by 47 rules" in printed
    assert "7,100.00 GHS rule network.round_trip: " in printed
    assert "`make console`" in printed
    assert list(tmp_path.iterdir()) == []


@pytest.mark.slow
def test_an_interrupted_demo_leaves_nothing(tmp_path):
    env = child_environment({"TMPDIR": str(tmp_path)})
    with subprocess.Popen(
        [SPECULAPRO, "demo", "--customers", "400"], env=env, stderr=subprocess.PIPE, text=True
    ) as demo:
        assert "Checking records\n" in demo.stderr
        family = psutil.Process(demo.pid).children(recursive=True)
        demo.send_signal(signal.SIGTERM)
        assert "Traceback" not in demo.stderr.read()
    assert demo.returncode == 1
    assert len(family) >= 10
    eventually(lambda: not any(is_running(member.pid) for member in family))
    assert list(tmp_path.iterdir()) == []
