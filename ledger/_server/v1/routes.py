"""What all routes of the API share: the check of the role, the reading of a body, refusals, and the document."""

from collections.abc import Awaitable, Callable, Coroutine
from contextlib import suppress
from functools import cache, partial
from typing import Annotated, Any, NamedTuple, TypeVar

import orjson
from fastapi import Depends, FastAPI, Header, Path, Request, Response
from fastapi.exceptions import RequestValidationError
from fastapi.routing import APIRoute
from pydantic import AfterValidator, BaseModel, ConfigDict
from starlette.exceptions import HTTPException
from starlette.middleware.errors import ServerErrorMiddleware
from starlette.types import ASGIApp

from ledger._errors import ConfigurationError
from ledger._gate.journal import Errand
from ledger._importers.exact import DECODER, escaped
from ledger._remote import wire
from ledger._runtime import run_async
from ledger._server.door import LARGE, RefusalError, body_of, off_the_loop
from ledger._server.operations import OPERATIONS, Operation
from ledger._server.roles import Roles
from ledger._server.visit import Visit

SMALL_BODY = 1024**2
UUID = r"^[0-9a-fA-F]{8}(-[0-9a-fA-F]{4}){3}-[0-9a-fA-F]{12}$"
_HEADERS = {"cache-control": "no-store", "x-content-type-options": "nosniff"}
_STATUSES = {
    400: "The request cannot be used as given.",
    401: "The token is missing, unknown, expired or revoked.",
    403: "The token's holder may not do this.",
    404: "There is no such run or call. To an agent, another agent's does not exist.",
    408: "The rest of the body did not come.",
    409: "The record forbids this step.",
    413: "The body is too large.",
    429: "Too many tokens from this address were not accepted.",
    500: "The server failed. Send the same request again.",
    503: "The server cannot record now. Send the same request again.",
}

F = TypeVar("F", bound=Callable[..., Awaitable[Response]])


class Shape(BaseModel):
    model_config = ConfigDict(extra="forbid", strict=True, use_attribute_docstrings=True)


class Reply(BaseModel):
    model_config = ConfigDict(use_attribute_docstrings=True, json_schema_serialization_defaults_required=True)


class Refusal(Reply):
    error: str
    """The cause, fit to show to a person."""
    kind: str
    """Such as `ConfigurationError`, `NotPermittedError`, `UnknownIdError`, `IllegalTransitionError`, `StoreError`."""


class Route(NamedTuple):
    method: str
    path: str
    roles: Roles
    largest_body: int
    endpoint: Callable[..., Awaitable[Response]]
    options: dict[str, Any]
    forgiving: bool
    """What strict JSON cannot hold, such as NaN or half a character, is taken as text."""


ROUTES: list[Route] = []


def route(
    method: str, path: str, roles: Roles, largest: int = SMALL_BODY, forgiving: bool = False, **more: Any
) -> Callable[[F], F]:
    """`more` is for FastAPI. A route that declares no body reads its own."""

    def register(endpoint: F) -> F:
        ROUTES.append(Route(method, f"/v1{path}", roles, largest, endpoint, more, forgiving))
        return endpoint

    return register


def roles_of(operation: str) -> Roles:
    return OPERATIONS[operation].roles


async def perform(at: Visit, operation: str, request_id: str | None = None, /, **arguments: Any) -> Any:
    return await OPERATIONS[operation].perform(at, arguments, request_id, Errand())


def reply(value: BaseModel) -> Response:
    return as_bytes(value.model_dump_json().encode())


def as_bytes(body: bytes, media_type: str = "application/json", status: int = 200) -> Response:
    return Response(body, status, _HEADERS, media_type)


async def _visit(request: Request) -> Visit:
    at: Visit = request.state.visit
    return at


At = Annotated[Visit, Depends(_visit)]
Id = Annotated[str, Path(pattern=UUID, description="A UUID that the client made up."), AfterValidator(str.lower)]
RequestId = Annotated[
    str | None,
    Header(
        alias=wire.REQUEST_ID,
        pattern=UUID,
        description="A new random UUID, kept only in memory. Repeat it only when this request got no answer.",
    ),
]


class _Read(Request):
    """Its body has been read already, because FastAPI would turn the door's refusal into its own."""

    def __init__(self, request: Request, body: bytes, forgiving: bool) -> None:
        super().__init__(request.scope)
        self._given, self._forgiving = body, forgiving

    async def body(self) -> bytes:
        return self._given

    async def json(self) -> Any:
        try:
            return orjson.loads(self._given)
        except orjson.JSONDecodeError as error:
            if self._forgiving:
                with suppress(ValueError, RecursionError):
                    return escaped(DECODER.decode(self._given.decode(errors="surrogateescape")), set())
            raise HTTPException(400, f"the body is not JSON, or is nested too deeply: {error.msg}") from None


class _Guarded(APIRoute):
    def get_route_handler(self) -> Callable[[Request], Coroutine[Any, Any, Response]]:
        handle = super().get_route_handler()
        own = next(one for one in ROUTES if one.endpoint is self.endpoint)
        guard = Operation(own.endpoint, own.roles, once=False)

        async def guarded(request: Request) -> Response:
            request.state.visit = at = Visit(request.state.service, request.state.actor)
            guard.check_role(at)
            if self.body_field is None:
                return await run_async(handle(request))
            body = await body_of(request.receive)
            if body and "json" not in request.headers.get("content-type", ""):
                raise ConfigurationError("send the body with `Content-Type: application/json`")
            work = partial(handle, _Read(request, body, own.forgiving))
            response: Response = await (off_the_loop(work) if len(body) > LARGE else run_async(work()))
            return response

        return guarded


async def _refuse(request: Request, error: Exception) -> Response:
    """The door words every refusal."""
    if isinstance(error, RequestValidationError):
        first = error.errors()[0]
        place = ".".join(map(str, first["loc"][1:] or first["loc"]))
        raise ConfigurationError(f"{place[:200]}: {first['msg']}")
    assert isinstance(error, HTTPException)
    message = {404: "there is no such route; /v1/openapi.json lists them", 405: "this route takes another method"}
    headers = {name.lower(): text for name, text in (error.headers or {}).items()}
    raise RefusalError(error.status_code, message.get(error.status_code, error.detail), **headers)


class Api(FastAPI):
    def __init__(self) -> None:
        super().__init__(
            title="Execution ledger",
            version="1",
            description="Begin a call, run its tool only if `go` is true, and report the outcome.",
            openapi_url=None,
            redirect_slashes=False,
            telemetry={"tracing": False, "metrics": False, "logs": False},  # A refused body could reach an exporter.
            exception_handlers={RequestValidationError: _refuse, HTTPException: _refuse},
        )
        refusals: dict[int | str, Any] = {
            status: {"model": Refusal, "description": text} for status, text in _STATUSES.items()
        }
        for method, path, roles, largest, endpoint, options, _ in ROUTES:
            extra = {"x-roles": list(roles), "x-largest-body": largest, **options.get("openapi_extra", {})}
            told = {**options, "openapi_extra": extra, "responses": refusals | options.get("responses", {})}
            self.router.add_api_route(
                path, endpoint, methods=[method], operation_id=endpoint.__name__, route_class_override=_Guarded, **told
            )
        document = cache(self._document)
        # Not being async, it runs on a thread.
        self.add_route("/v1/openapi.json", lambda _: as_bytes(document()), ["GET"], include_in_schema=False)

    def build_middleware_stack(self) -> ASGIApp:
        """Errors go on to the door, which answers them all alike."""
        stack = super().build_middleware_stack()
        return stack.app if isinstance(stack, ServerErrorMiddleware) else stack

    def _document(self) -> bytes:
        document = self.openapi()
        for operation in (one for methods in document["paths"].values() for one in methods.values()):
            operation["responses"].pop("422", None)
        components = document["components"]
        for unused in ("HTTPValidationError", "ValidationError"):
            components["schemas"].pop(unused, None)
        components["securitySchemes"] = {"token": {"type": "http", "scheme": "bearer"}}
        return orjson.dumps({**document, "security": [{"token": []}]})
