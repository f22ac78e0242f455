import asyncio
import json

from confluent_kafka import Message

from speculapro.consumer.decoding import Decoder
from speculapro.engine.prepared import Setups
from speculapro.services.postgres.connect import connect
from tests.support.pipeline import command, create_workspace, payment
from tests.support.stack import fresh_name


def decode(stack, messages):
    async def decoded():
        async with await connect(stack.settings.db_system_url) as conn:
            return await Decoder(Setups(stack.settings.hash_key).normaliser).decode(conn, "topic", messages)

    return asyncio.run(decoded())


def message(name, partition, offset, **fields):
    value = json.dumps(payment(name, str(offset), **fields)).encode()
    return Message(partition=partition, offset=offset, value=value)


def test_partitions_are_merged_by_time_and_each_keeps_its_order(stack):
    name = create_workspace(stack)
    minutes_by_partition = {7: [2, 5, 1, 8], 3: [0, 3, 9], 5: [4, 6, 7]}
    messages = [
        message(name, partition, minute, occurred_at=f"2026-03-03T14:0{minute}:00Z")
        for partition, minutes in minutes_by_partition.items()
        for minute in minutes
    ]
    [group] = decode(stack, messages).groups
    group.merge_partitions()
    assert [int(record.external_id) for record in group.records] == [0, 2, 3, 4, 5, 1, 6, 7, 8, 9]
    assert [each.offset() for each in group.messages] == [0, 2, 3, 4, 5, 1, 6, 7, 8, 9]


def test_what_one_role_passed_over_before_the_workspace_existed_the_other_passes_over_too(stack):
    name = fresh_name()
    messages = [message(name, 3, 10), message(name, 3, 11), message(name, 3, 12), message(name, 4, 5)]
    assert len(decode(stack, messages[:2]).unreadable) == 2
    command(stack, "workspace", "create", name, "--currency", "GHS")
    decoded = decode(stack, messages)
    assert [(each.offset(), error.kind) for each, error in decoded.unreadable] == [
        (10, "unknown_workspace"),
        (11, "unknown_workspace"),
    ]
    assert [record.external_id for record in decoded.groups[0].records] == ["12", "5"]
