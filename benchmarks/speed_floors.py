"""What a step would cost with only our channel: a bare process that echoes, with and without V8."""

import asyncio
import multiprocessing
import os
import socket
import statistics
import time

from ptc_notebook.sandbox.framing import Channel

ROUND_TRIPS = 1000


async def _echo(connection, through_v8):
    from py_mini_racer import MiniRacer

    v8 = MiniRacer()
    box, port = v8.eval(
        "const port = Symbol(); let text;"
        "[{set [port](given) { text = given; }, get [port]() { return text; }}, port]"
    )
    channel = Channel(connection)
    while message := channel.receive():
        if through_v8:
            box[port] = message.decode()
            message = box[port].encode()
        channel.send(message)
    os._exit(0)  # An open isolate hangs a normal exit.


def _serve(connection, through_v8):
    asyncio.run(_echo(connection, through_v8))


def _round_trip(through_v8, rounds):
    ours, theirs = socket.socketpair()
    process = multiprocessing.get_context("spawn").Process(target=_serve, args=(theirs, through_v8))
    process.start()
    channel, times = Channel(ours), []
    with ours, theirs:
        for _ in range(rounds + 1):
            began = time.perf_counter()
            for _ in range(ROUND_TRIPS):
                channel.send(b"[0,1]")
                channel.receive()
            times.append((time.perf_counter() - began) / ROUND_TRIPS)
        channel.send(b"")
    process.join()
    return statistics.median(times[1:])


def measure(rounds):
    bare, with_v8 = _round_trip(False, rounds), _round_trip(True, rounds)
    return {"To the worker and back": bare, "Into mini-racer and out": with_v8 - bare}
