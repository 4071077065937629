"""Taking what `ledger import` sends, and handing it to a process that records it."""

import asyncio
import json
import subprocess
import sys
import tempfile
from contextlib import suppress
from typing import IO

from fastapi import Request, Response

from ledger._errors import StoreBusyError
from ledger._importers import packed
from ledger._server.door import RefusalError
from ledger._server.roles import AGENTS
from ledger._server.v1.routes import At, as_bytes, route
from ledger._server.v1.turns import Turns
from ledger._server.visit import Visit

_BLOCK = 1024**2


def turns() -> Turns:
    return Turns("imports", at_work=2, admitted=8, admitted_each=4)


# Only our own client of the same release speaks it, so it is no part of the document.
@route("POST", packed.ROUTE.removeprefix("/v1"), AGENTS, packed.LARGEST_UPLOAD, include_in_schema=False)
async def import_logs(at: At, request: Request) -> Response:
    imports: Turns = request.state.imports
    order: dict[str, object]
    order = {"location": at.store.reopened_by, "name": at.actor.name, "secret": at.secret, "tools": at.tools.entries}
    order["messages"] = at.gate.conversing.keeps_messages
    with imports.admitting(at.actor.name), tempfile.TemporaryFile() as upload:
        block, more = bytearray(json.dumps(order).encode() + b"\n"), True
        while more:
            message = await request.receive()
            if message["type"] == "http.disconnect":
                raise RefusalError(400, "the client left before it had sent all")
            block += message.get("body", b"")
            if not (more := message.get("more_body", False)) or len(block) >= _BLOCK:
                await asyncio.to_thread(_append, upload, block)
        async with imports.working:
            status, _, answer = (await asyncio.to_thread(_record, at, upload)).partition(b"\n")
    return as_bytes(answer, status=int(status))


def _append(upload: IO[bytes], block: bytearray) -> None:
    try:
        upload.write(block)
        upload.flush()
    except OSError as error:
        raise StoreBusyError(f"the server cannot keep the upload: {error.strerror}") from None
    block.clear()


def _record(at: Visit, upload: IO[bytes]) -> bytes:
    command = [sys.executable, "-P", "-m", "ledger._importers.receiving"]
    with subprocess.Popen(command, stdin=upload, stdout=subprocess.PIPE) as worker:
        while not at.service.stopping.is_set():
            with suppress(subprocess.TimeoutExpired):
                answer = worker.communicate(timeout=0.2)[0]
                if worker.returncode:
                    raise RuntimeError(f"the importing process ended with {worker.returncode}")
                return answer
        worker.kill()  # An import may be cut off anywhere.
    raise StoreBusyError("the server is stopping")
