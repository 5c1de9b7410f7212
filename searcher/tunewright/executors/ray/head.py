"""Notices that the cluster's head is gone, before Ray ends the driver for it."""

import os
import threading
import time
from collections.abc import Callable
from contextlib import suppress
from typing import Any

import ray
from ray.experimental.internal_kv import internal_kv_get_gcs_client

_SECONDS_BETWEEN_CHECKS = 1.0
_ANSWER_SECONDS = 2.0


def gcs_client() -> Any:
    return internal_kv_get_gcs_client()


class HeadWatch(threading.Thread):
    def __init__(self, closing: threading.Event, on_lost: Callable[[str], None]) -> None:
        super().__init__(name="head", daemon=True)
        self._closing, self._on_lost = closing, on_lost
        self.lost = False

    def run(self) -> None:
        # After the whole of this time Ray ends the process, with no word on what to do.
        limit = float(os.environ.get("RAY_gcs_rpc_server_reconnect_timeout_s", 60)) / 2  # noqa: SIM112
        client, heard_at = gcs_client(), time.monotonic()
        while not self._closing.wait(_SECONDS_BETWEEN_CHECKS):
            with suppress(ray.exceptions.RayError):
                client.internal_kv_exists(b"tunewright", None, timeout=_ANSWER_SECONDS)
                heard_at = time.monotonic()
            if (silence := time.monotonic() - heard_at) > limit:
                self.lost = True
                self._on_lost(
                    f"the cluster's head at {client.address} has not answered for {silence:.0f} s. "
                    "Finished trials are recorded; once a head is up, go on with `tunewright resume`, "
                    "with --address if it has moved"
                )
                return
