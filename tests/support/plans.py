"""How much PostgreSQL reads to answer a statement."""

from contextlib import contextmanager

from psycopg import AsyncCursor


def rows_read(plan: dict) -> float:
    """By all the table scans of a plan that EXPLAIN has analysed."""
    counts = ("Actual Rows", "Rows Removed by Filter", "Rows Removed by Index Recheck")
    own = sum(plan.get(count, 0) for count in counts) * plan["Actual Loops"]
    is_scan = "Relation Name" in plan and plan["Node Type"].endswith("Scan")
    return (own if is_scan else 0) + sum(map(rows_read, plan.get("Plans", [])))


@contextmanager
def explaining(conn):
    """Gathers the plan of each statement that reads or writes through `conn`, in the list that it gives."""
    plans = []

    class Explaining(AsyncCursor):
        async def execute(self, query, params=None, **options):
            if isinstance(params, dict):
                async with conn.transaction(force_rollback=True):
                    cursor = AsyncCursor(conn)
                    await cursor.execute(f"EXPLAIN (ANALYZE, FORMAT JSON) {query}", params, prepare=False)
                    plans.append((await cursor.fetchone())[0][0]["Plan"])
            return await super().execute(query, params, **options)

    conn.cursor_factory = Explaining
    try:
        yield plans
    finally:
        conn.cursor_factory = AsyncCursor
