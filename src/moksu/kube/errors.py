"""What can go wrong between moksu and the API server."""

import msgspec

from moksu.api.errors import MoksuError
from moksu.kube.transport import Response


class KubeError(MoksuError):
    pass


class Unreachable(KubeError):
    """No answer came. A write may or may not have taken effect."""


class WriteRefused(KubeError):
    """This process may not write: it is a dry run, or it no longer holds the lease."""


class ApiError(KubeError):
    def __init__(self, status: int, reason: str, message: str, retry_after: float = 0) -> None:
        super().__init__(f"the API server answered {status}: {message}")
        self.status = status
        self.reason = reason
        self.message = message
        self.retry_after = retry_after


class Forbidden(ApiError):
    pass


class NotFound(ApiError):
    pass


class Conflict(ApiError):
    """A precondition failed, or the name is taken."""


class Expired(ApiError):
    """The resource version is too old to continue from."""


class TooManyRequests(ApiError):
    """Throttled; for an eviction, usually refused by a disruption budget."""


class _Details(msgspec.Struct, frozen=True, rename="camel"):
    retry_after_seconds: float = 0


class _Status(msgspec.Struct):
    reason: str = ""
    message: str = ""
    details: _Details = _Details()


_BY_STATUS = {403: Forbidden, 404: NotFound, 409: Conflict, 410: Expired, 429: TooManyRequests}


def error_for(response: Response) -> ApiError:
    try:
        status = msgspec.json.decode(response.body, type=_Status)
    except (msgspec.DecodeError, UnicodeDecodeError):
        status = _Status(message=response.body[:200].decode(errors="replace").strip())
    # An error inside a watch has no headers, so its body tells how long to wait.
    retry_after = response.retry_after or status.details.retry_after_seconds
    return _BY_STATUS.get(response.status, ApiError)(
        response.status, status.reason, status.message, retry_after
    )
