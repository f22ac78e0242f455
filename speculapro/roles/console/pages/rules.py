"""Rules: how they are doing, their versions, the editor and backtests."""

from aiohttp import web

from speculapro.backtest import draft_stories, jobs
from speculapro.backtest.results import FoundHit
from speculapro.base.errors import Invalid
from speculapro.detection import runs
from speculapro.roles.console.visit import Form, Page, Visit
from speculapro.workspace.rules import controls, deployment, drafts, overview, sources

_BACKTESTS_SHOWN = 5
_RUNS_SHOWN = 10
_FIRST_RULE = """\
id: custom.large_cash_day
description: A customer takes out a great deal of cash in one day
severity: medium
params: {limit: 20000.0}
features:
  cash_24h: {entity: customer, agg: sum, direction: out, type: cash_out, window: 24h}
when: features.cash_24h >= params.limit && txn.type == "cash_out"
tests:
  - name: The second withdrawal reaches the limit
    records:
      - {type: cash_out, amount: 10000, repeat: 2, every: 1h, hit: last}
"""
# The report is one file with its own styles. It may run nothing, and reach nothing.
_REPORT_POLICY = "sandbox; default-src 'none'; style-src 'unsafe-inline'; frame-ancestors 'none'"


def _version(visit: Visit, name: str) -> int | None:
    if (text := visit.asked(name)) and not (text.isascii() and text.isdigit() and len(text) < 10):
        raise Invalid("a version is a whole number")
    return int(text) if text else None


async def _show_rules(visit: Visit) -> web.StreamResponse:
    return visit.render("rules", rules=await overview.summarise(visit.by))


async def _show_rule(visit: Visit) -> web.StreamResponse:
    by = visit.by
    rule = await overview.show_rule(by, visit.part("rule"))
    new, old = _version(visit, "new") or rule.latest, _version(visit, "old")
    if old is None and rule.active not in (None, new):
        old = rule.active  # what would change, which is what an approver needs
    return visit.render(
        "rule",
        rule=rule,
        runs=await (await runs.list_runs(by, rule.rule)).page(
            _RUNS_SHOWN, visit.asked("cursor") or None, backwards=True
        ),
        diff=await sources.diff_versions(by, rule.rule, old, new),
        backtests=(await jobs.list_backtests(by, rule.rule).page(_BACKTESTS_SHOWN, backwards=True)).items,
    )


async def _show_editor(visit: Visit) -> web.StreamResponse:
    visit.by.require("write_rules")
    rule, text = visit.asked("rule"), _FIRST_RULE
    if visit.sent:
        text = visit.typed.get("text", "")
    elif rule:
        text = (await sources.rule_source(visit.by, rule, _version(visit, "version"))).text
    problems = (await drafts.check_draft(visit.by, text)).problems if visit.sent else []
    if visit.sent == "test" and visit.result:
        problems += [failure for story in visit.result for failure in story.failures]
    return visit.render("editor", rule=rule, text=text, problems=problems)


async def _show_packs(visit: Visit) -> web.StreamResponse:
    return visit.render("packs", rules=await sources.list_packs(visit.by))


async def _show_backtests(visit: Visit) -> web.StreamResponse:
    return visit.render("backtests", page=await visit.rows(jobs.list_backtests(visit.by), backwards=True))


async def _show_backtest(visit: Visit) -> web.StreamResponse:
    if visit.wants_csv:
        return await visit.csv(
            "backtest-hits", await jobs.backtest_hits(visit.by, visit.part("id")), FoundHit
        )
    return visit.render("backtest", job=await jobs.show_backtest(visit.by, visit.part("id")))


async def _show_report(visit: Visit) -> web.StreamResponse:
    report = await jobs.backtest_report(visit.by, visit.part("id"))
    return web.Response(
        text=report.html, content_type="text/html", headers={"Content-Security-Policy": _REPORT_POLICY}
    )


def _saved(draft: drafts.SavedDraft) -> str:
    if draft.is_new:
        return f"Saved as version {draft.version}. An officer must approve it before it can run."
    return f"Saved the text and stories. The rule is unchanged, so it is still version {draft.version}."


def _installed(done: deployment.Installed) -> str:
    waiting = sum(each.awaits_approval for each in done.applied)
    alone = f" Left alone, as you changed them: {', '.join(done.left_alone)}." if done.left_alone else ""
    return f"Saved {sum(each.is_new for each in done.applied)} new versions; {waiting} await approval.{alone}"


_BACKTEST = Form(
    jobs.start_backtest, "Started the backtest.", lambda visit, job: visit.url("backtests", job.id)
)
PAGES = {
    "/rules": Page(_show_rules),
    "/rules/{rule}": Page(
        _show_rule,
        {
            "approve": Form(
                controls.approve, lambda it: f"Approved version {it.version}. It can now be deployed."
            ),
            "deploy": Form(controls.deploy, "Deployed. The workers take it up within 15 seconds."),
            "stop_shadow": Form(controls.stop_shadow, "Stopped the shadow."),
            "enable": Form(controls.enable, "The rule is enabled."),
            "disable": Form(
                controls.disable,
                lambda it: "It runs until an officer agrees." if it.enabled else "Disabled the rule.",
            ),
            "run": Form(runs.ask_for_run, "Asked for a run. It is listed here when a worker has made it."),
            "backtest": _BACKTEST,
        },
    ),
    "/editor": Page(
        _show_editor,
        {
            "check": Form(drafts.check_draft),
            "test": Form(draft_stories.test_draft),
            "backtest": Form(jobs.start_backtest),  # the page stays, so that the draft is not lost
            "save": Form(
                drafts.save_draft, _saved, lambda visit, it: visit.url("rules", it.rule, new=it.version)
            ),
        },
    ),
    "/packs": Page(
        _show_packs, {"install": Form(deployment.install, _installed, lambda visit, _: visit.url("rules"))}
    ),
    "/backtests": Page(_show_backtests, {"backtest": _BACKTEST}),
    "/backtests/{id}": Page(
        _show_backtest, {"cancel": Form(jobs.cancel_backtest, "Cancelled the backtest.")}
    ),
    "/backtests/{id}/report": Page(_show_report),
}
