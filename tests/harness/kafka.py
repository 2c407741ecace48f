"""librdkafka's mock cluster, which runs in this process and listens on the loopback address."""

from __future__ import annotations

import ctypes
import json
import subprocess
from ctypes import c_char_p, c_int, c_int16, c_size_t, c_void_p
from typing import Any

PRODUCE = 0
rdkafka = ctypes.CDLL("librdkafka.so.1")


def call(name: str, *arguments: object, result: type = c_int) -> Any:
    function = getattr(rdkafka, f"rd_kafka_{name}")
    function.restype = result
    return function(*arguments)


class Brokers:
    def __init__(self, count: int = 3) -> None:
        self.count = count
        conf = c_void_p(call("conf_new", result=c_void_p))
        call("conf_set", conf, b"log_level", b"0", None, c_size_t(0))
        self.owner = c_void_p(call("new", 0, conf, None, c_size_t(0), result=c_void_p))
        self.cluster = c_void_p(call("mock_cluster_new", self.owner, count, result=c_void_p))
        self.address = call("mock_cluster_bootstraps", self.cluster, result=c_char_p).decode()

    def __enter__(self) -> Brokers:
        return self

    def __exit__(self, *_: object) -> None:
        call("mock_cluster_destroy", self.cluster)
        call("destroy", self.owner)

    def set_up(self, is_up: bool, only: int | None = None) -> None:
        for broker in [only] if only else range(1, self.count + 1):
            call("mock_broker_set_up" if is_up else "mock_broker_set_down", self.cluster, broker)

    def fail_requests(self, *codes: int) -> None:
        call(
            "mock_push_request_errors_array",
            self.cluster,
            c_int16(PRODUCE),
            c_size_t(len(codes)),
            (c_int * len(codes))(*codes),
        )

    def kcat(self, *options: str) -> list[dict[str, Any]]:
        command = ["kcat", "-b", self.address, "-qJ", *options]
        return [
            json.loads(line) for line in subprocess.run(command, capture_output=True, check=True).stdout.splitlines()
        ]

    def topics(self) -> set[str]:
        return {topic["topic"] for topic in self.kcat("-L")[0]["topics"]}

    def messages(self, topic: str) -> list[dict[str, Any]]:
        """With their keys and payloads parsed."""
        found = self.kcat("-Ce", "-Xfetch.wait.max.ms=10", "-t", topic)
        return [each | {part: each[part] and json.loads(each[part]) for part in ("key", "payload")} for each in found]
