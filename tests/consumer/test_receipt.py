import time

from confluent_kafka import TIMESTAMP_CREATE_TIME, Message

from speculapro.consumer.batch import received_ms
from speculapro.records.normalise import clock_ms


def test_a_producers_timestamp_far_ahead_is_not_taken_for_the_receipt():
    def receipt(stamp_ms):
        return received_ms(Message(timestamp=(TIMESTAMP_CREATE_TIME, stamp_ms)), clock_ms())

    before_ms = time.time_ns() // 1_000_000
    assert receipt(before_ms - 5000) == before_ms - 5000
    assert before_ms <= receipt(2**32 * 1000) <= time.time() * 1000
