"""A private stack with the persist and API roles running, and the undisturbed run to compare with."""

import pytest

from tests.faults.scenario import COMMON_ENV, Scenario
from tests.support.stack import BROKER, StackUnderTest
from tests.support.tripwire import Tripwire


@pytest.fixture(scope="module")
def site(tmp_path_factory):
    with StackUnderTest(tmp_path_factory.mktemp("faults")).up(kafka=BROKER, durable=False) as stack:
        yield stack


@pytest.fixture(scope="module")
def persist_wire(site):
    return Tripwire(site.directory)


@pytest.fixture(scope="module")
def persist(site, persist_wire):
    with site.supervisor("persist", **COMMON_ENV | persist_wire.env) as supervisor:
        yield supervisor


@pytest.fixture(scope="module")
def api(site, persist):
    with site.supervisor("api", SP_DECISION_DEADLINE="5s", **COMMON_ENV) as supervisor:
        yield supervisor


@pytest.fixture(scope="module")
def undisturbed(site, api):
    run = Scenario(site, api)
    with run.stream():
        return run.finish()


@pytest.fixture
def run(site, api, undisturbed):
    return Scenario(site, api)
