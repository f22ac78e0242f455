import json
import re

import pytest

from speculapro.base.telemetry.metrics import CATALOGUE
from tests.support.deployment import (
    ROOT,
    RULE_FILE,
    SCRAPE_CONFIG,
    alert_rules,
    dashboard_targets,
    needs,
    succeeds,
)

# promtool's notation, at a sample a minute: `5x9` repeats 5, `0+6x9` climbs by 6, `_x9` is absent.
STREAM = 'role="stream"'
DECIDING = 'route="/v1/decisions"'
UP = 'up{job="speculapro"}'
OWNED = f"speculapro_consumer_partitions{{{STREAM}}}"
RECORDS = f"speculapro_records_total{{{STREAM}}}"
LAG = f"speculapro_consumer_lag{{{STREAM}}}"
UNREADABLE = f"speculapro_records_unreadable_total{{{STREAM}}}"
FAST = f'speculapro_api_request_seconds_bucket{{{DECIDING},le="0.02"}}'
HEALTHY = {
    UP: "1x90",
    OWNED: "64x90",
    RECORDS: "0+60000x90",
    LAG: "5000x90",  # five seconds' work
    UNREADABLE: "3x90",  # long ago
    "speculapro_worker_ready": "1x88 0 0",
    'speculapro_worker_restarts_total{reason="exit"}': "0x85 1x5",
    'speculapro_worker_restarts_total{reason="reload"}': "0+1x90",
    "speculapro_batch_age_seconds": "20x90",
    "speculapro_kafka_up": "1x90",
    "speculapro_records_lost_total": "_x80 0x10",
    "speculapro_feature_store_emptied": "1x50 0x40",
    "speculapro_rollbacks_total": "3x90",
    "speculapro_readings_inexact_total": "3x90",
    "speculapro_reversals_unknown_total": "3x90",
    "speculapro_deferred_age_seconds": "2x90",
    "speculapro_rule_errors_total": "3x90",
    "speculapro_dead_letters_total": "3x90",
    "speculapro_api_degraded_total": "0x88 1 1",
    'speculapro_api_requests_total{status="200"}': "0+1000x90",
    'speculapro_api_requests_total{status="503"}': "0+1x90",
    'speculapro_console_requests_total{status="200"}': "0+100x90",
    'speculapro_console_requests_total{status="500"}': "0+1x90",
    'speculapro_console_sign_ins_total{result="refused"}': "0+1x90",
    'up{job="speculapro",role="worker"}': "1x90",
    'speculapro_worker_ready{role="worker"}': "1x90",
    "speculapro_scheduled_overdue_seconds": "60x85 86400x5",  # late records have just sent it back
    "speculapro_scheduled_rules_failing": "1x50 0x40",
    "speculapro_screening_waiting_seconds": "0+10x90",
    "speculapro_delivery_waiting_seconds": "30x90",
    "speculapro_deliveries_given_up": "1x50 0x40",
    FAST: "0+1000x90",
    f'speculapro_api_request_seconds_bucket{{{DECIDING},le="1.0"}}': "0+1000x90",
    f'speculapro_api_request_seconds_bucket{{{DECIDING},le="+Inf"}}': "0+1000x90",
}
BEFORE_THE_FIRST_SCRAPE, LATELY = "_x85 7x5", "3x85 4x5"
FAULTS = [  # a series, its values, and the alerts that must then fire
    ("speculapro_screening_waiting_seconds", "0+60x90", ["ScreeningLate"]),
    ("speculapro_removal_waiting_seconds", "86400+60x90", ["RemovalLate"]),
    ("speculapro_delivery_waiting_seconds", "0+60x90", ["DeliveriesLate"]),
    ("speculapro_deliveries_given_up", "0x85 2x5", ["DeliveriesGivenUp"]),
    (UP, "1x80 0x10", ["Down"]),
    (OWNED, "64x80 0x10", ["NotEvaluating"]),
    (OWNED, "64x70", ["NotEvaluating"]),
    ("speculapro_worker_ready", "1x80 0x10", ["WorkerNotReady"]),
    ('speculapro_worker_restarts_total{reason="exit"}', "0x80 0+1x10", ["WorkersRestarting"]),
    ("speculapro_batch_age_seconds", "0x85 0+60x5", ["BatchStuck"]),
    ("speculapro_kafka_up", "1x80 0x10", ["KafkaUnreachable"]),
    (LAG, "0+2000x90", ["FallingBehind"]),
    (RECORDS, "9x90", ["FallingBehind", "NoTraffic"]),
    ("speculapro_records_lost_total", BEFORE_THE_FIRST_SCRAPE, ["RecordsLost"]),
    ("speculapro_records_lost_total", LATELY, ["RecordsLost"]),
    ("speculapro_feature_store_emptied", "0x88 1 1", ["FeatureStoreEmptied"]),
    ("speculapro_rollbacks_total", BEFORE_THE_FIRST_SCRAPE, ["ServerWentBack"]),
    ("speculapro_rollbacks_total", LATELY, ["ServerWentBack"]),
    ("speculapro_readings_inexact_total", LATELY, ["InexactReadings"]),
    ("speculapro_reversals_unknown_total", LATELY, ["UnknownReversals"]),
    ("speculapro_deferred_age_seconds", "0x85 0+60x5", ["WorkDeferred"]),
    (UNREADABLE, BEFORE_THE_FIRST_SCRAPE, ["UnreadableRecords"]),
    (UNREADABLE, "0+6000x90", ["UnreadableRecords", "ManyUnreadableRecords"]),
    ("speculapro_rule_errors_total", BEFORE_THE_FIRST_SCRAPE, ["RuleErrors"]),
    ("speculapro_rule_errors_total", LATELY, ["RuleErrors"]),
    ("speculapro_dead_letters_total", BEFORE_THE_FIRST_SCRAPE, ["DeadLetters"]),
    ("speculapro_dead_letters_total", LATELY, ["DeadLetters"]),
    ("speculapro_api_degraded_total", "0x80 0+5x10", ["DecisionsDegraded"]),
    ('speculapro_api_requests_total{status="503"}', "0+50x90", ["ApiErrors"]),
    (FAST, "0+900x90", ["DecisionsSlow"]),
    ('speculapro_console_requests_total{status="500"}', "0+20x90", ["ConsoleErrors"]),
    ('speculapro_console_sign_ins_total{result="refused"}', "0+20x90", ["SignInsRefused"]),
    ('speculapro_worker_ready{role="worker"}', "1x70", ["ScheduledRulesStopped"]),
    ("speculapro_scheduled_overdue_seconds", "0+60x90", ["ScheduledRulesOverdue"]),
    ("speculapro_scheduled_rules_failing", "0x80 1x10", ["ScheduledRulesFailing"]),
]


def story(series, firing):
    return {
        "name": ", ".join(firing) or "healthy",
        "interval": "1m",
        "input_series": [{"series": name, "values": values} for name, values in series.items()],
        "promql_expr_test": [
            {
                "expr": 'group by (alertname) (ALERTS{alertstate="firing"})',
                "eval_time": "90m",
                "exp_samples": [
                    {"labels": f'{{alertname="SpeculaPro{name}"}}', "value": 1} for name in firing
                ],
            }
        ],
    }


@needs("promtool")
def test_promtool_accepts_the_scrape_config_and_its_rules():
    assert f"{len(alert_rules())} rules found" in succeeds("promtool", "check", "config", SCRAPE_CONFIG)


@pytest.mark.slow
@needs("promtool")
def test_each_fault_fires_its_alerts_and_no_other(tmp_path):
    stories = [
        story(HEALTHY, []),
        *(story(HEALTHY | {name: values}, firing) for name, values, firing in FAULTS),
    ]
    suite = {"rule_files": [str(RULE_FILE)], "evaluation_interval": "3m", "tests": stories}
    (tmp_path / "stories.yml").write_text(json.dumps(suite))
    succeeds("promtool", "test", "rules", tmp_path / "stories.yml")
    assert {f"SpeculaPro{name}" for *_, firing in FAULTS for name in firing} == alert_rules().keys()


def test_every_metric_and_label_that_a_query_names_exists():
    queries = [(each["expr"], each["annotations"]["summary"]) for each in alert_rules().values()]
    queries += [(each["expr"], each["legendFormat"]) for each in dashboard_targets()]
    for query, caption in queries:
        names = {re.sub("_(bucket|sum)$", "", name) for name in re.findall(r"speculapro_\w+", query)}
        assert names <= CATALOGUE.keys(), query
        known = {"job", "role", "instance", "worker", "le"}.union(*(CATALOGUE[name].labels for name in names))
        used = re.findall(r'(\w+)[=!]~?=?"', query) + re.findall(r"{{(?: \$labels\.)?(\w+)", caption)
        used += [label for group in re.findall(r"by \((.*?)\)", query) for label in group.split(", ")]
        assert set(used) <= known, query


def test_the_monitoring_page_covers_every_alert_and_metric():
    page = (ROOT / "docs/how-to/monitoring.md").read_text()
    assert set(re.findall(r"^\| `(SpeculaPro\w+)`", page, re.MULTILINE)) == alert_rules().keys()
    documented = re.findall(r"^\| `(speculapro_\w+)` \| (\w+) \|(.*?)\|", page, re.MULTILINE)
    assert {name: (kind, tuple(re.findall(r"\w+", labels))) for name, kind, labels in documented} == {
        name: (metric.kind, metric.labels) for name, metric in CATALOGUE.items()
    }
