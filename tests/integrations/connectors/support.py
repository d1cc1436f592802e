"""Call one tool from a program, and serve an ASGI application on loopback."""

import contextlib
import json
import socket
import threading

import uvicorn

import ptc_notebook as ptc


def call(tools, name, /, **arguments):
    """Return the one call that a program makes of the tool, whoever its callers are."""
    tool = next(tool for tool in tools if tool.spec.full_name == name)
    code = f"text(await tools[{json.dumps(name)}]({json.dumps(arguments)}))"
    return ptc.execute(code, tools=[tool.with_options(allowed_callers=["programmatic"])]).calls[0]


def marks(tools):
    """Return each tool's callers and effect, by its full name."""

    def effect(spec):
        return (
            "gated"
            if spec.needs_approval
            else "write"
            if spec.writes
            else "?"
            if spec.unknown_effect
            else "read"
        )

    return {tool.spec.full_name: f"{'+'.join(tool.allowed_callers)} {effect(tool.spec)}" for tool in tools}


@contextlib.contextmanager
def serving(app):
    with socket.create_server(("127.0.0.1", 0)) as listener:
        config = uvicorn.Config(app, log_config=None, log_level="critical", timeout_graceful_shutdown=1)
        server = uvicorn.Server(config)
        thread = threading.Thread(target=server.run, args=[[listener]], daemon=True)
        thread.start()
        try:
            yield f"http://127.0.0.1:{listener.getsockname()[1]}"
        finally:
            server.should_exit = True
            thread.join()
