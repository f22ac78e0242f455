import asyncio
import json

from confluent_kafka import Message

from speculapro.db.connect import connect
from speculapro.stream.decoding import decode
from speculapro.stream.setups import Setups
from tests.support.pipeline import create_workspace, payment


def test_partitions_are_merged_by_time_and_each_keeps_its_order(stack):
    name = create_workspace(stack)
    minutes_by_partition = {7: [2, 5, 1, 8], 3: [0, 3, 9], 5: [4, 6, 7]}
    messages = [
        Message(
            partition=partition,
            value=json.dumps(payment(name, str(minute), occurred_at=f"2026-03-03T14:0{minute}:00Z")).encode(),
        )
        for partition, minutes in minutes_by_partition.items()
        for minute in minutes
    ]

    async def decoded():
        async with await connect(stack.settings.db_system_url) as conn:
            return await decode(conn, Setups(stack.settings.hash_key), messages)

    [(_, records)] = asyncio.run(decoded()).groups
    assert [int(record.external_id) for record in records] == [0, 2, 3, 4, 5, 1, 6, 7, 8, 9]
