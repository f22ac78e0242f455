"""What can be asked of a backtest, whether by a command, a route or a form."""

import math
from datetime import datetime

import msgspec

from speculapro.backtest.sweep import Sweep, parse_sweeps
from speculapro.base.errors import UsageError, with_fields
from speculapro.rules.definition import RunningRule


class Terms(msgspec.Struct, frozen=True, kw_only=True):
    since: datetime | None = None
    until: datetime | None = None  # the first instant that is left out
    sweeps: tuple[str, ...] = ()
    together: bool = False
    alert_budget: float | None = None
    split: datetime | None = None  # a budget's later part starts on this day

    def check(self) -> None:
        since, until, budget, split = self.since, self.until, self.alert_budget, self.split
        refusals = {
            "{until} must be later than {since}": since and until and until <= since,
            "{alert_budget} is alerts a month for each 1,000 customers; give a number over 0": budget
            is not None
            and not 0 < budget < math.inf,
            "{split} parts the records for {alert_budget}; give both": split and budget is None,
            "{split} must lie between {since} and {until}": split
            and ((since and split <= since) or (until and split >= until)),
        }
        for message, applies in refusals.items():
            if applies:
                raise UsageError(*with_fields(message))

    def sweeps_of(self, rules: list[RunningRule]) -> list[Sweep]:
        active_first = [running.rule for running in sorted(rules, key=lambda running: running.shadow)]
        return parse_sweeps(self.sweeps, active_first, self.together)
