"""A real MCP server. It serves stdio, or with `http` a free port on loopback, which it prints."""

import asyncio
import os
import socket
import sys

import uvicorn
from mcp.server.mcpserver import Image, MCPServer
from mcp.server.mcpserver.exceptions import ToolError
from mcp.types import ToolAnnotations
from pydantic import BaseModel

server = MCPServer("warehouse", log_level="ERROR")
READS = ToolAnnotations(read_only_hint=True)
SHELVES = {"dock": 3, "keyboard": 40}
orders = []


class Stock(BaseModel):
    sku: str
    units: int


@server.tool(name="get-stock", annotations=READS)
def get_stock(sku: str) -> Stock:
    """Units on hand."""
    if sku not in SHELVES:
        raise ToolError(f"No such SKU: {sku}")
    return Stock(sku=sku, units=SHELVES[sku])


@server.tool(name="server.facts", annotations=READS, structured_output=False)
def facts():
    environment = {name: os.environ.get(name) for name in ("REGION", "UNSHARED")}
    return {"pid": os.getpid(), "orders": orders, "argv": sys.argv[1:], "env": environment}


@server.tool(annotations=READS, structured_output=False)
def echo(text: str):
    return text


@server.tool(annotations=READS, structured_output=False)
def label():
    return ["The label:", Image(data=b"\x89PNG", format="png")]


@server.tool()
def order(sku: str, units: int = 1) -> Stock:
    orders.append(sku)
    if sku not in SHELVES:
        raise ToolError("Placed, but not confirmed.")
    return Stock(sku=sku, units=units)


@server.tool(annotations=READS)
async def hang() -> Stock:
    await asyncio.Event().wait()


@server.tool()
def die() -> Stock:
    print("out of shelves", file=sys.stderr, flush=True)
    os._exit(1)


def guarded(app):
    async def serve(scope, receive, send):
        if scope["type"] == "http" and (b"authorization", b"Bearer sesame") not in scope["headers"]:
            await send({"type": "http.response.start", "status": 401, "headers": []})
            await send({"type": "http.response.body"})
        else:
            await app(scope, receive, send)

    return serve


if sys.argv[1:2] == ["http"]:
    listener = socket.create_server(("127.0.0.1", 0))
    print(listener.getsockname()[1], flush=True)
    app = server.streamable_http_app()
    config = uvicorn.Config(guarded(app) if "guarded" in sys.argv else app, log_level="error")
    uvicorn.Server(config).run([listener])
else:
    server.run()
