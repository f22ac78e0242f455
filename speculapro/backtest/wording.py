"""A backtest's figures in words, the same in the terminal, the report and the console."""

from speculapro.backtest.results import Period, Proposal, Summary


def percent(share: float | None) -> str:
    """Never rounded to a perfect or an empty score that it is not."""
    if share is None:
        return "-"
    if 0 < share < 0.0005 or 0.9995 <= share < 1:
        return "<0.1%" if share < 0.5 else ">99.9%"
    return f"{share:.1%}"


def rounded(value: float | None) -> str:
    """Whole from 100 up, and never rounded to a zero that it is not."""
    if value is None:
        return "-"
    if value == 0 or value >= 100:
        return f"{value:,.0f}"
    return f"{value:.1f}" if value >= 0.05 else "<0.1"


def workload(summary: Summary) -> str:
    period, load, total = summary.period, summary.workload, summary.total
    if not (period and load):
        return ""
    return (
        f"If alerts are closed daily, the workload is {total.workload:,}: {rounded(load.a_day)} a day,"
        f" and {load.on_busiest_day:,} on the busiest ({load.busiest_day})."
        f" That is a rate of {rounded(total.rate)} a month for each 1,000 active customers."
    )


def verdict(proposal: Proposal) -> str:
    before, after, fit = proposal.total.before, proposal.total.after, "within" if proposal.is_met else "over"
    return (
        f"On the later part, {_dates(proposal.later)}, the rate goes from {rounded(before.rate)} to"
        f" {rounded(after.rate)}: {fit} the budget of {proposal.budget:g}."
        f" On the earlier part, {_dates(proposal.earlier)}, which the values were chosen on, it goes from"
        f" {rounded(proposal.earlier_before)} to {rounded(proposal.earlier_after)}."
    )


def _dates(period: Period) -> str:
    return f"{period.first} to {period.last}"
