"""The process that holds one rule's query. It writes a line for each moment: the rows, or what went wrong."""

import json
import os
import resource
import signal
import sys
from collections.abc import Iterator
from decimal import Decimal
from typing import Any

import duckdb
import msgspec

from speculapro.records.entities import PARTY_KINDS
from speculapro.rules import query as rule_query
from speculapro.rules.query import Query, Row, RuleFailed, out_of_memory
from speculapro.services.postgres.sql import load_queries

SQL = load_queries(rule_query.__file__)
MAX_ROWS = 10_000
MAX_EVIDENCE_CHARS = 10_000
MAX_SUBJECT_CHARS = 200
_OWN_MB = 768  # for Python, DuckDB's code, and what DuckDB does not count against its limit
_NAMED = ("subject_type", "subject", "key", "external_ids")


def main() -> None:
    query = msgspec.json.decode(sys.stdin.buffer.read(), type=Query)
    most = (query.limits.memory_mb + _OWN_MB) << 20
    resource.setrlimit(resource.RLIMIT_DATA, (most, most))
    resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
    try:
        for rows in _answers(query):
            _say(rows)
    except (duckdb.OutOfMemoryException, MemoryError):
        _say(str(out_of_memory(query.limits)))
    except duckdb.PermissionException:
        _say("a rule reads only transactions, events and parties, and no file or address")
    except (duckdb.Error, RuleFailed) as error:
        # What follows a blank line quotes the query with our own words before it.
        _say(" ".join(str(error).partition("\n\nLINE")[0].split())[:500])
    os._exit(0)  # freeing the database would only take time


def _say(reply: list[Row] | str) -> None:
    sys.stdout.buffer.write(msgspec.json.encode(reply) + b"\n")
    sys.stdout.buffer.flush()


def _answers(query: Query) -> Iterator[list[Row]]:
    db, params = _open(query), None
    for moment in query.moments:
        # Nothing handles the signal, so it ends the process.
        signal.setitimer(signal.ITIMER_REAL, query.limits.time_s)
        for name, at in (("since", moment - query.lookback), ("until", moment)):
            db.execute(f"SET VARIABLE {name} = TIMESTAMPTZ '{at.isoformat()}'")
        if params is None:
            params = _params(db, query)
            _check_columns([row[:2] for row in db.execute(f"DESCRIBE {query.sql}", params).fetchall()])
        rows = _rows(db, query.sql, params) if query.database else []
        signal.setitimer(signal.ITIMER_REAL, 0)
        yield rows


def _open(query: Query) -> duckdb.DuckDBPyConnection:
    config: dict[str, Any] = {
        "threads": 1,  # so that equal data gives equal sums and lists
        "memory_limit": f"{query.limits.memory_mb}MiB",
        "temp_directory": "",
        "python_enable_replacements": False,
        "autoinstall_known_extensions": False,
        "autoload_known_extensions": False,
    }
    db = duckdb.connect(config=config)
    db.execute("SET enable_progress_bar = false")
    db.execute(f"SET TimeZone = {_text(query.timezone)}")
    if query.database:
        db.execute(f"ATTACH {_text(query.database)} AS stored (READ_ONLY)")
    else:
        db.execute(f"ATTACH ':memory:' AS stored; {SQL['records']} {SQL['parties']}")
    views = SQL["views"].replace("{statuses}", ", ".join(map(_text, query.statuses)))
    views = views.replace("{minor_unit}", f"{Decimal(1).scaleb(-query.exponent):f}")
    db.execute(SQL["clock"] + views.replace("{exponent}", str(query.exponent)))
    db.execute("SET enable_external_access = false; SET lock_configuration = true")
    return db


def _text(value: str) -> str:
    return "'" + value.replace("'", "''") + "'"


def _params(db: duckdb.DuckDBPyConnection, query: Query) -> dict[str, Any]:
    statements = db.extract_statements(query.sql)
    if len(statements) != 1 or statements[0].type != duckdb.StatementType.SELECT:
        raise RuleFailed("it must be one query, which starts with SELECT, FROM or WITH")
    if unknown := sorted(statements[0].named_parameters - query.params.keys()):
        raise RuleFailed(f"the rule has no parameter {unknown[0]}; declare it under params")
    return {name: query.params[name] for name in statements[0].named_parameters}


def _check_columns(columns: list[tuple[str, ...]]) -> None:
    types = {name.lower(): kind for name, kind in columns}
    if missing := [name for name in _NAMED[:2] if name not in types]:
        raise RuleFailed(
            f"it has no column {missing[0]}; select 'customer' AS subject_type, customer AS subject"
        )
    if len(types) < len(columns):
        raise RuleFailed("two of its columns have one name; name each with AS")
    if not types.get("external_ids", "[]").endswith("]"):
        raise RuleFailed("external_ids must be a list, such as list(external_id) or [external_id]")


def _rows(db: duckdb.DuckDBPyConnection, sql: str, params: dict[str, Any]) -> list[Row]:
    db.execute(f"CREATE TEMP TABLE rule_result AS {sql}", params)
    whole_rows = f"SELECT to_json(struct_pack(*COLUMNS(*))) FROM rule_result LIMIT {MAX_ROWS + 1}"
    found = db.execute(whole_rows).fetchall()
    db.execute("DROP TABLE rule_result")
    if len(found) > MAX_ROWS:
        raise RuleFailed(f"it gave more than {MAX_ROWS:,} rows, and each would be a hit; narrow it")
    return [_row(_columns_in(text)) for (text,) in found]


def _columns_in(text: str) -> Any:
    try:
        return json.loads(text, parse_constant=str)
    except (RecursionError, ValueError):
        raise RuleFailed("a row holds JSON that is too deep, or a number too long; select less") from None


def _row(columns: dict[str, Any]) -> Row:
    named = {name.lower(): columns.pop(name) for name in list(columns) if name.lower() in _NAMED}
    kind, subject, key = named["subject_type"], named["subject"], named.get("key")
    if kind not in PARTY_KINDS:
        raise RuleFailed(f"subject_type is {str(kind)[:50]!r}, and must be one of {', '.join(PARTY_KINDS)}")
    if (
        type(subject) not in (str, int)
        or not 0 < len(str(subject)) <= MAX_SUBJECT_CHARS
        or "\0" in str(subject)
    ):
        raise RuleFailed(
            f"a row's subject is {json.dumps(subject)[:50]}, and not a reference; leave such rows out"
        )
    if len(json.dumps([key, columns], ensure_ascii=False)) > MAX_EVIDENCE_CHARS:
        raise RuleFailed(f"a row's key and evidence are over {MAX_EVIDENCE_CHARS:,} characters; select less")
    ids = [str(each) for each in named.get("external_ids") or () if each is not None]
    return Row(kind, str(subject), None if key is None else json.dumps(key), ids, columns)


if __name__ == "__main__":
    main()
