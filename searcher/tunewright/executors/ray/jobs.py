"""Ray's Jobs API, with errors that say what to do."""

import asyncio
import logging
import os
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager, suppress
from pathlib import Path

import aiohttp
from ray.exceptions import AuthenticationError
from ray.job_submission import JobSubmissionClient

from tunewright.core.errors import InputError, TunewrightError
from tunewright.executors.ray import compat
from tunewright.executors.ray.cluster import token_refused
from tunewright.executors.ray.dashboard import one_line
from tunewright.executors.variables import environment

_ADDRESS_VARIABLES = ("RAY_API_SERVER_ADDRESS", "RAY_ADDRESS")
_TUNNEL = "http://127.0.0.1:8265"
_CONNECT_AND_READ_SECONDS = (10, 300)


class _Client(JobSubmissionClient):
    """A class of our own, so that its time-outs reach no other client."""


class JobServer:
    def __init__(self, address: str | None) -> None:
        address = address or next(filter(None, map(os.environ.get, _ADDRESS_VARIABLES)), _TUNNEL)
        self.address = address if "://" in address else f"http://{address}"
        if not self.address.startswith(("http://", "https://")):
            raise InputError(f"`{address}` is no dashboard's address; write it as in {_TUNNEL}", "--address")
        logging.getLogger("ray.dashboard.modules.dashboard_sdk").setLevel(logging.WARNING)
        logging.getLogger("ray.dashboard.modules.job.sdk").setLevel(logging.WARNING)
        compat.limit_requests(_Client, _CONNECT_AND_READ_SECONDS)
        # Ray lets this variable win over an argument.
        with self._explained(), environment({_ADDRESS_VARIABLES[0]: self.address}):
            self._client = _Client(self.address)

    def start(
        self,
        job: str,
        command: str,
        archive: Path | None = None,
        variables: Mapping[str, str] | None = None,
        search: str | None = None,
    ) -> None:
        """The command runs on the head, in a folder with the files of the zip `archive`."""
        runtime_env = {"working_dir": str(archive), "env_vars": dict(variables or {})} if archive else None
        metadata = {"job_name": one_line(search)} if search else None
        with self._explained():
            self._client.submit_job(
                entrypoint=command, submission_id=job, runtime_env=runtime_env, metadata=metadata
            )

    def states(self) -> dict[str, tuple[str, str]]:
        """Each job's command and state, oldest first."""
        with self._explained():
            jobs = sorted(self._client.list_jobs(), key=lambda job: job.start_time or 0)
        return {
            job.submission_id: (job.entrypoint, job.status.value.lower()) for job in jobs if job.submission_id
        }

    def ending(self, job: str) -> tuple[str, int | None, str] | None:
        """Its state, exit status and Ray's message. None while it runs."""
        with self._explained():
            info = self._client.get_job_info(job)
        if not info.status.is_terminal():
            return None
        return info.status.value.lower(), info.driver_exit_code, info.message or ""

    def follow(self, job: str, show: Callable[[str], object]) -> None:
        """Returns when the job ends or the connection breaks."""

        failures: list[OSError] = []

        async def relay() -> None:
            async for text in self._client.tail_job_logs(job):
                try:
                    show(text)
                except OSError as error:  # such as a full disk here, which is not the connection's fault
                    failures.append(error)
                    return

        with self._explained(), suppress(aiohttp.ClientError):
            asyncio.run(relay())
        if failures:
            raise failures[0]

    def stop(self, job: str) -> None:
        with self._explained():
            self._client.stop_job(job)

    def forget(self, job: str) -> None:
        with self._explained():
            self._client.delete_job(job)

    @contextmanager
    def _explained(self) -> Iterator[None]:
        try:
            yield
        except AuthenticationError as error:
            raise token_refused(self.address, error) from None
        except OSError:
            raise TunewrightError(
                f"no Ray dashboard answers at {self.address}; check that the head and your tunnel to it "
                "are up, and that --address has the dashboard's port, which is 8265 unless changed"
            ) from None
        except RuntimeError as error:
            raise TunewrightError(f"Ray at {self.address}: {error}") from None
