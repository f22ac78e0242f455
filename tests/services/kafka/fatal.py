"""librdkafka's broker in this process, where it can be made to answer with errors."""

import ctypes
from ctypes import c_char_p, c_int, c_int16, c_size_t, c_void_p

from confluent_kafka import KafkaError, cimpl

_PRODUCE = 0
LIST_OFFSETS = 2
OFFSET_FETCH = 9


class FallibleBroker:
    def __init__(self, *topics: str, brokers: int = 1) -> None:
        self._library = ctypes.CDLL(cimpl.__file__)
        self._client = c_void_p(self._call("new", c_void_p, 0, None, None, c_size_t(0)))
        self._cluster = c_void_p(self._call("mock_cluster_new", c_void_p, self._client, brokers))
        self._call("mock_set_controller_id", None, self._cluster, 1)
        for topic in topics:
            self._call("mock_topic_create", c_int, self._cluster, topic.encode(), 1, 1)
        self.env = {
            "SP_KAFKA_BROKERS": self._call("mock_cluster_bootstraps", c_char_p, self._cluster).decode()
        }

    def lose_sequence(self) -> None:
        """Answer the next write as a broker does that has lost the end of its log."""
        self.fail(_PRODUCE, KafkaError.OUT_OF_ORDER_SEQUENCE_NUMBER)

    def fail(self, request: int, *codes: int) -> None:
        """Answer the next requests of this type with these errors."""
        errors, count = (c_int * len(codes))(*codes), c_size_t(len(codes))
        self._call("mock_push_request_errors_array", None, self._cluster, c_int16(request), count, errors)

    def move_leader(self, topic: str, broker: int) -> None:
        self._call("mock_partition_set_leader", c_int, self._cluster, topic.encode(), 0, broker)

    def mislead(self, topic: str) -> None:
        """Name no leader once, at an epoch so high that the client ignores every correction."""
        self._call("mock_partition_push_leader_response", c_int, self._cluster, topic.encode(), 0, -1, 1000)
        self.fail(_PRODUCE, KafkaError.KAFKA_STORAGE_ERROR)  # so that a producer asks

    def close(self) -> None:
        self._call("mock_cluster_destroy", None, self._cluster)
        self._call("destroy", None, self._client)

    def _call(self, name: str, returns, *arguments):
        function = getattr(self._library, f"rd_kafka_{name}")
        function.restype = returns
        return function(*arguments)
