"""Requests to a server, repeated while it is away or busy."""

import json
import os
from collections.abc import Iterator, Mapping
from typing import Any, Self, TypeVar
from urllib.parse import quote

import httpx
import tenacity
from pydantic import BaseModel, ValidationError

from wmdp import LOCAL_SERVER
from wmdp_engine.trusted.errors import ProblemError

# A server that has never answered is more likely a wrong address than one that is restarting.
FIRST_CONTACT_SECONDS = 2

Reply = TypeVar("Reply", bound=BaseModel)


class ServiceError(Exception):
    """The server refused, a job did not succeed or, with no `status`, nothing answered."""

    def __init__(self, detail: str, status: int | None = None) -> None:
        super().__init__(detail)
        self.detail, self.status = detail, status


class Connection:
    def __init__(
        self,
        server: str | None = None,
        api_key: str | None = None,
        patience: float = 60,
        transport: httpx.BaseTransport | None = None,
    ) -> None:
        server = server or os.environ.get("WMDP_SERVER") or LOCAL_SERVER
        self.server = (server if "://" in server else f"http://{server}").rstrip("/")
        key = (api_key or os.environ.get("WMDP_API_KEY") or "").strip()
        if not (key.isascii() and key.isprintable()):
            raise ProblemError("the API key holds a character that no key has; copy it again")
        try:
            self._http = httpx.Client(
                base_url=self.server,
                headers={"Authorization": f"Bearer {key}"} if key else {},
                timeout=httpx.Timeout(300, connect=10),
                transport=transport,
            )
        except httpx.InvalidURL as error:
            raise ProblemError(f"{server!r} is no URL ({error}); write {LOCAL_SERVER}") from None
        self._patience = patience
        self._answered = False
        self._uploaded: dict[str, str | None] = {}

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def close(self) -> None:
        self._http.close()

    def get(self, path: str, **params: Any) -> bytes:
        """Any other route's reply, such as that of `/v1/log/checkpoint`."""
        return self._request("GET", path, params=params).content

    def _pages(self, reply: type[Reply], path: str, filters: Mapping[str, Any]) -> Iterator[Reply]:
        params = {name: value for name, value in filters.items() if value is not None}
        while True:
            page = self._read(reply, "GET", path, params=params)
            yield page
            if not (cursor := dict(page)["next_cursor"]):
                return
            params["cursor"] = cursor

    def _read(self, reply: type[Reply], method: str, path: str, **request: Any) -> Reply:
        response = self._request(method, path, **request)
        try:
            return reply.model_validate_json(response.content)
        except ValidationError:
            raise ServiceError(
                f"{self.server} did not answer as this version of wmdp does; check the address"
            ) from None

    def _request(
        self, method: str, path: str, repeatable: bool = True, **request: Any
    ) -> httpx.Response:
        """What is not `repeatable` is sent again only if it cannot have been carried out."""
        lost = (httpx.NetworkError, httpx.TimeoutException, httpx.RemoteProtocolError)
        busy = (429, 502, 503, 504) if repeatable else (429,)
        retrying = tenacity.Retrying(
            retry=tenacity.retry_if_exception_type(lost if repeatable else httpx.ConnectError)
            | tenacity.retry_if_result(lambda response: response.status_code in busy),
            wait=_pause,
            stop=self._out_of_patience,
            retry_error_callback=lambda state: state.outcome and state.outcome.result(),
        )
        try:
            response = retrying(self._http.request, method, path, **request)
        except httpx.HTTPError as error:
            raise ServiceError(
                f"no answer from {self.server} ({error}); check the address, or start a server "
                "with `wmdp serve`"
            ) from None
        self._answered = True
        if not response.is_success:
            raise ServiceError(self._detail(response), response.status_code)
        return response

    def _out_of_patience(self, state: tenacity.RetryCallState) -> bool:
        refused = state.outcome and isinstance(state.outcome.exception(), httpx.ConnectError)
        seconds = self._patience
        if refused and not self._answered:
            seconds = min(seconds, FIRST_CONTACT_SECONDS)
        return tenacity.stop_before_delay(seconds)(state)

    def _detail(self, response: httpx.Response) -> str:
        try:
            detail = str(response.json()["detail"])
        except (ValueError, KeyError, TypeError):
            detail = f"{self.server} answered {response.status_code} {response.reason_phrase}"
        return f"{detail} (set WMDP_API_KEY)" if response.status_code == 401 else detail


def _pause(state: tenacity.RetryCallState) -> float:
    """What the server asks for, and a random share of a time that doubles."""
    asked = ""
    if state.outcome and not state.outcome.failed:
        asked = state.outcome.result().headers.get("Retry-After", "")
    backoff = tenacity.wait_random_exponential(multiplier=0.1, max=5)(state)
    return backoff + (int(asked) if asked.isdecimal() else 0)


def path_of(resource: str, id: str, *more: str) -> str:
    if not (id := id.strip()).strip("."):
        raise ProblemError(f"give the id of one of the {resource}")
    return "/".join(["/v1", resource, quote(id, safe=""), *more])


def as_json(body: Any) -> dict[str, Any]:
    return {"content": json.dumps(body), "headers": {"Content-Type": "application/json"}}
