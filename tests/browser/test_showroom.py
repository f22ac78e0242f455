from datetime import UTC, datetime, timedelta

import pytest

pytestmark = pytest.mark.browser


def test_the_demos_alerts_and_audit_log_go_back_for_days(demo):
    """Row-level security would turn the backdating into nothing, without an error."""

    def age(noun: str, field: str) -> timedelta:
        rows = demo.rows(noun, "list", "--limit", 5000)
        return datetime.now(UTC) - min(datetime.fromisoformat(each[field]) for each in rows)

    assert age("alerts", "opened_at") > timedelta(days=2)
    assert age("audit", "at") > timedelta(days=29)
