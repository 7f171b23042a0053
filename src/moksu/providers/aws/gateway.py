"""The one place that talks to AWS: boto3 in threads, with adaptive retries, paging and typed errors.

A listing is whole or raises; no caller ever sees part of one.
"""

import asyncio
import os
import re
import threading
import time
from collections.abc import Callable, Iterable, Mapping
from concurrent.futures import Future
from typing import Any, TypeVar

import boto3
from botocore import xform_name
from botocore.config import Config
from botocore.exceptions import BotoCoreError, ClientError, ParamValidationError
from botocore.parsers import ResponseParserError
from prometheus_client import Counter, Histogram

from moksu.api.errors import InputError
from moksu.providers.aws.operations import Operation
from moksu.providers.base import CloudError

Record = dict[str, Any]
T = TypeVar("T")

MAX_CALLS_IN_FLIGHT = 32
MAX_ATTEMPTS = 8

DENIED_CODES = frozenset({"UnauthorizedOperation", "AccessDenied", "AccessDeniedException"})
_THROTTLED_CODES = frozenset({"RequestLimitExceeded", "Throttling", "ThrottlingException"})
# These turn the caller away before the request is judged, and end when the credentials are renewed.
_STALE_CREDENTIAL_CODES = frozenset(
    {
        "AuthFailure",
        "ExpiredToken",
        "ExpiredTokenException",
        "InvalidClientTokenId",
        "RequestExpired",
        "UnrecognizedClientException",
    }
)
_NAMED_ACTION = re.compile(r"not authorized to perform:? ([a-z0-9-]+:[A-Z]\w+)")

# Karpenter's names for its SDK's metrics, so that dashboards and alerts keep working.
_LABELS = ["service", "action", "code"]
REQUESTS = Counter("aws_sdk_go_request", "AWS API requests, retries not counted.", _LABELS)
REQUEST_SECONDS = Histogram("aws_sdk_go_request_duration_seconds", "AWS API latency with retries.", _LABELS)
RETRIES = Histogram(
    "aws_sdk_go_request_retry_count",
    "Retries for each AWS API request.",
    _LABELS,
    buckets=range(MAX_ATTEMPTS),
)
ATTEMPTS = Counter("aws_sdk_go_request_attempt", "AWS API attempts, retries counted.", _LABELS)
ATTEMPT_SECONDS = Histogram("aws_sdk_go_request_attempt_duration_seconds", "Latency of one attempt.", _LABELS)


class AwsError(CloudError):
    """A failed call. `status` is the HTTP status, or 0 when no answer arrived."""

    def __init__(self, operation: Operation, code: str, detail: str, status: int = 0) -> None:
        self.operation = operation
        self.code = code
        self.detail = detail
        self.status = status
        if self.denied and "service control policy" in detail:
            super().__init__(
                f"a service control policy denies {self.missing_action} ({operation.name} was denied)",
                "Unauthorized",
            )
        elif self.denied:
            super().__init__(
                f"the IAM role lacks {self.missing_action} ({operation.name} was denied)", "Unauthorized"
            )
        else:
            super().__init__(
                f"{operation.action} failed: {code}: {detail}", re.sub(r"\W", "", code) or "AwsError"
            )

    @property
    def denied(self) -> bool:
        return self.code in DENIED_CODES

    @property
    def missing_action(self) -> str:
        """The action that AWS says was refused, which need not be the operation's own."""
        named = _NAMED_ACTION.search(self.detail)
        return named.group(1) if named else self.operation.action

    @property
    def not_found(self) -> bool:
        return any(sign in self.code for sign in ("NotFound", "NoSuchEntity", "NonExistent", "DoesNotExist"))

    @property
    def refused(self) -> bool:
        """Whether AWS judged the request and turned it down, so that repeating it changes nothing."""
        return 400 <= self.status < 500 and self.code not in _THROTTLED_CODES | _STALE_CREDENTIAL_CODES


class Gateway:
    """Calls AWS in one region with the standard credential chain. Endpoints follow `AWS_ENDPOINT_URL`."""

    def __init__(self, region: str | None = None, may_write: Callable[[], bool] = lambda: True) -> None:
        self._may_write = may_write
        try:
            # Unlike the other SDKs, boto3 does not read AWS_REGION.
            self._session = boto3.session.Session(region_name=region or os.environ.get("AWS_REGION") or None)
            self.region: str = self._session.region_name or ""
        except BotoCoreError as error:
            raise InputError(f"the AWS configuration cannot be used: {error}") from error
        if not self.region:
            raise InputError("no AWS region is set: set AWS_REGION")
        self._clients: dict[tuple[str, str], Any] = {}
        self._clients_lock = threading.Lock()
        self._slots = asyncio.Semaphore(MAX_CALLS_IN_FLIGHT)

    async def call(self, operation: Operation, **parameters: Any) -> Record:
        return await self._in_thread(operation, lambda client: _method(client, operation)(**parameters))

    async def list_all(self, operation: Operation, **parameters: Any) -> list[Any]:
        """Every item of every page."""
        # EC2 refuses MaxResults together with a list of ids.
        if operation.page_size and not any(name.endswith("Ids") for name in parameters):
            parameters["PaginationConfig"] = {"PageSize": operation.page_size}

        def read_pages(client: Any) -> list[Any]:
            pages = client.get_paginator(xform_name(operation.name)).paginate(**parameters)
            return [item for page in pages for item in page.get(operation.items, ())]

        return await self._in_thread(operation, read_pages)

    async def dry_run(self, operation: Operation, **parameters: Any) -> None:
        """Returns if EC2 would carry the call out, and raises what it would raise otherwise."""
        try:
            await self.call(operation, DryRun=True, **parameters)
        except AwsError as error:
            if error.code != "DryRunOperation":
                raise

    async def _in_thread(self, operation: Operation, work: Callable[[Any], T]) -> T:
        # Daemon threads, unlike an executor's, let the process exit in the middle of a long poll.
        outcome: Future[T] = Future()
        outcome.set_running_or_notify_cancel()

        def run() -> None:
            try:
                outcome.set_result(work(self._client(operation)))
            except Exception as error:
                outcome.set_exception(_translated(operation, error))

        async with self._slots:
            if operation.mutates and not self._may_write():
                raise CloudError(
                    f"{operation.action} was not sent: this process may not write", "WriteRefused"
                )
            threading.Thread(target=run, name=operation.action, daemon=True).start()
            return await asyncio.wrap_future(outcome)

    def _client(self, operation: Operation) -> Any:
        # An adaptive client slows all its calls once one is throttled, while EC2 throttles each
        # action apart. A client for each of its mutating actions keeps tagging from delaying launches.
        lane = operation.name if operation.service == "ec2" and operation.mutates else ""
        with self._clients_lock:
            if (operation.service, lane) not in self._clients:
                self._clients[operation.service, lane] = self._new_client(operation.service)
            return self._clients[operation.service, lane]

    def _new_client(self, service: str) -> Any:
        config = Config(
            retries={"mode": "adaptive", "total_max_attempts": MAX_ATTEMPTS},
            connect_timeout=5,
            read_timeout=60,
            max_pool_connections=MAX_CALLS_IN_FLIGHT,
            user_agent_appid="moksu",
        )
        region = _pricing_region(self.region) if service == "pricing" else self.region
        client = self._session.client(service, region_name=region, config=config)
        _instrument(client)
        return client


def filters(values_by_name: Mapping[str, Iterable[str]]) -> list[Record]:
    """The `Filters` parameter of an EC2 listing."""
    return [{"Name": name, "Values": list(values)} for name, values in values_by_name.items()]


def tag_list(tags: Mapping[str, str]) -> list[Record]:
    return [{"Key": key, "Value": tags[key]} for key in sorted(tags)]


def tags_of(record: Record) -> dict[str, str]:
    return {tag["Key"]: tag.get("Value", "") for tag in record.get("Tags", ())}


def _method(client: Any, operation: Operation) -> Callable[..., Record]:
    method: Callable[..., Record] = getattr(client, xform_name(operation.name))
    return method


def _translated(operation: Operation, error: Exception) -> Exception:
    if isinstance(error, ClientError):
        answer = error.response.get("Error", {})
        status = error.response.get("ResponseMetadata", {}).get("HTTPStatusCode", 0)
        return AwsError(operation, answer.get("Code", ""), answer.get("Message", ""), status)
    if isinstance(error, ParamValidationError):
        # Each line after the first names one parameter. The request was never sent, and never will be.
        return AwsError(operation, type(error).__name__, " ".join(str(error).splitlines()), 400)
    if isinstance(error, BotoCoreError | ResponseParserError):
        return AwsError(operation, type(error).__name__, str(error).partition("\n")[0])
    return error


def _pricing_region(region: str) -> str:
    """The Price List API is served from a few regions only."""
    nearest = {"ap": "ap-south-1", "eu": "eu-central-1", "cn": "cn-northwest-1"}
    return nearest.get(region.partition("-")[0], "us-east-1")


def _instrument(client: Any) -> None:
    """Feeds the request metrics from botocore's hooks, which see every page and every retry."""
    service = str(client.meta.service_model.service_id)

    def call_started(context: Record, **_: Any) -> None:
        context["moksu"] = {"started": time.monotonic(), "attempts": 0, "code": "0"}

    def attempt_started(request: Any, **_: Any) -> None:
        request.context["moksu"]["attempt_started"] = time.monotonic()

    def attempt_ended(context: Record, response_dict: Record | None, event_name: str, **_: Any) -> None:
        call = context["moksu"]
        call["attempts"] += 1
        call["code"] = str(response_dict["status_code"] if response_dict else 0)
        labels = (service, event_name.rpartition(".")[2], call["code"])
        ATTEMPTS.labels(*labels).inc()
        ATTEMPT_SECONDS.labels(*labels).observe(time.monotonic() - call["attempt_started"])

    def call_ended(context: Record, event_name: str, **_: Any) -> None:
        call = context["moksu"]
        labels = (service, event_name.rpartition(".")[2], call["code"])
        REQUESTS.labels(*labels).inc()
        REQUEST_SECONDS.labels(*labels).observe(time.monotonic() - call["started"])
        RETRIES.labels(*labels).observe(max(call["attempts"] - 1, 0))

    events = client.meta.events
    events.register("before-call", call_started)
    events.register("request-created", attempt_started)
    events.register("response-received", attempt_ended)
    events.register("after-call", call_ended)
    events.register("after-call-error", call_ended)
