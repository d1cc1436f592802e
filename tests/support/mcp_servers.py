"""How to start the MCP servers of the tests."""

import contextlib
import subprocess
import sys
from pathlib import Path

WAREHOUSE = [sys.executable, str(Path(__file__).with_name("mcp_warehouse.py"))]
BY_HAND = [sys.executable, str(Path(__file__).with_name("mcp_by_hand.py"))]
PATIENCE = 240
"""Seconds for a server to start, on however busy a machine."""


@contextlib.contextmanager
def over_http(*flags):
    with subprocess.Popen([*WAREHOUSE, "http", *flags], stdout=subprocess.PIPE) as process:
        try:
            yield f"http://127.0.0.1:{int(process.stdout.readline())}/mcp"
        finally:
            process.kill()
