"""The dashboard over HTTP: its files, a long poll for the picture, and explanations."""

import asyncio
import os
import zlib
from collections.abc import AsyncIterator, Iterable, Iterator, Sequence
from contextlib import asynccontextmanager, contextmanager
from importlib.resources import files
from pathlib import PurePath

import msgspec
from aiohttp import web

from moksu.api.errors import MoksuError
from moksu.api.relative_prices import without_dollars
from moksu.ui.board import Board
from moksu.ui.feed import Feed
from moksu.ui.guard import add_headers, guard

DEFAULT_PORT = 8090
MOST_REQUESTS = 64

_POLL_SECONDS = 15.0
_SEND_SECONDS = 30.0
_CHUNK_BYTES = 64 * 1024
_GZIP_FORMAT = 31
_TYPES = {".html": "text/html", ".js": "text/javascript", ".css": "text/css", ".svg": "image/svg+xml"}


class _Routes:
    def __init__(self, board: Board) -> None:
        self._board = board
        self._feed = Feed()
        board.subscribe(self._feed.publish)
        self._files = {
            each.name: each.read_bytes() for each in files("moksu.ui").joinpath("static").iterdir()
        }
        self._requests = 0

    async def file(self, request: web.Request) -> web.Response:
        name = request.match_info.get("name", "index.html")
        if name not in self._files or (kind := _TYPES.get(PurePath(name).suffix)) is None:
            raise web.HTTPNotFound
        return web.Response(body=self._files[name], content_type=kind, charset="utf-8")

    async def picture(self, request: web.Request) -> web.StreamResponse:
        cursor = request.query.get("since", "")
        with self._admitted():
            with self._board.audience.watching():
                await self._feed.wait_for_news(cursor, _POLL_SECONDS)
            return await _send(request, self._in_price_unit(self._feed.since(cursor)))

    async def explanation(self, request: web.Request) -> web.StreamResponse:
        with self._admitted():
            try:
                explained = await self._board.explain(request.query.get("subject", ""))
            except MoksuError as error:
                raise web.HTTPNotFound(text=str(error)) from None
            shown = {key: explained[key] for key in ("object", "tone", "headline", "sections")}
            return await _send(request, self._in_price_unit([msgspec.json.encode(shown)]))

    def _in_price_unit(self, pieces: list[bytes]) -> list[bytes]:
        if not self._board.picture.status.relative_prices:
            return pieces
        return [without_dollars(piece.decode()).encode() for piece in pieces]

    @contextmanager
    def _admitted(self) -> Iterator[None]:
        if self._requests >= MOST_REQUESTS:
            raise web.HTTPServiceUnavailable(text="The dashboard has too many viewers.\n")
        self._requests += 1
        try:
            yield
        finally:
            self._requests -= 1


async def _send(request: web.Request, pieces: Sequence[bytes]) -> web.StreamResponse:
    """A chunk at a time, so that a browser that stops reading holds little memory until it is cut off."""
    response = web.StreamResponse(headers={"Content-Type": "application/json"})
    chunks = _chunks(pieces)
    if sum(map(len, pieces)) > _CHUNK_BYTES and "gzip" in request.headers.get("Accept-Encoding", ""):
        response.headers["Content-Encoding"] = "gzip"
        chunks = _compressed(chunks)
    try:
        async with asyncio.timeout(_SEND_SECONDS):
            await response.prepare(request)
            for chunk in chunks:
                await response.write(chunk)
            await response.write_eof()
    except (TimeoutError, ConnectionError):
        if request.transport:
            request.transport.abort()
    return response


def _chunks(pieces: Iterable[bytes]) -> Iterator[bytes]:
    chunk = bytearray()
    for piece in pieces:
        chunk += piece
        if len(chunk) >= _CHUNK_BYTES:
            yield bytes(chunk)
            chunk.clear()
    yield bytes(chunk)


def _compressed(chunks: Iterable[bytes]) -> Iterator[bytes]:
    packer = zlib.compressobj(zlib.Z_BEST_SPEED, wbits=_GZIP_FORMAT)
    yield from map(packer.compress, chunks)
    yield packer.flush()


@asynccontextmanager
async def serving(board: Board, address: str, port: int, hosts: frozenset[str]) -> AsyncIterator[int]:
    """Yields the port, which the system chooses if it was given as 0."""
    routes = _Routes(board)
    app = web.Application(middlewares=[guard(hosts)])
    app.on_response_prepare.append(add_headers)
    app.router.add_get("/", routes.file)
    app.router.add_get("/{name}", routes.file)
    app.router.add_get("/api/picture", routes.picture, allow_head=False)
    app.router.add_get("/api/explanation", routes.explanation, allow_head=False)
    runner = web.AppRunner(app, access_log=None, handler_cancellation=True, shutdown_timeout=0.1)
    await runner.setup()
    try:
        try:
            await web.TCPSite(runner, address, port).start()
        except OSError as error:
            cause = os.strerror(error.errno) if error.errno and error.errno > 0 else error.strerror or error
            raise MoksuError(f"cannot listen on {address}, port {port}: {cause}") from None
        yield runner.addresses[0][1]
    finally:
        await runner.cleanup()
