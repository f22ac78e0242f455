"""librdkafka's broker in this process, where it can be made to give a producer a fatal error."""

import ctypes
from ctypes import c_char_p, c_int, c_int16, c_size_t, c_void_p

from confluent_kafka import KafkaError, cimpl

_PRODUCE = 0


class FallibleBroker:
    def __init__(self, *topics: str) -> None:
        self._library = ctypes.CDLL(cimpl.__file__)
        self._client = c_void_p(self._call("new", c_void_p, 0, None, None, c_size_t(0)))
        self._cluster = c_void_p(self._call("mock_cluster_new", c_void_p, self._client, 1))
        self._call("mock_set_controller_id", None, self._cluster, 1)
        for topic in topics:
            self._call("mock_topic_create", c_int, self._cluster, topic.encode(), 1, 1)
        self.env = {
            "SP_KAFKA_BROKERS": self._call("mock_cluster_bootstraps", c_char_p, self._cluster).decode()
        }

    def lose_sequence(self) -> None:
        """Answer the next write as a broker does that has lost the end of its log."""
        errors = (c_int * 1)(KafkaError.OUT_OF_ORDER_SEQUENCE_NUMBER)
        self._call(
            "mock_push_request_errors_array", None, self._cluster, c_int16(_PRODUCE), c_size_t(1), errors
        )

    def close(self) -> None:
        self._call("mock_cluster_destroy", None, self._cluster)
        self._call("destroy", None, self._client)

    def _call(self, name: str, returns, *arguments):
        function = getattr(self._library, f"rd_kafka_{name}")
        function.restype = returns
        return function(*arguments)
