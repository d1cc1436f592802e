import contextlib
import itertools
import socket

import pytest
from hypothesis import given
from hypothesis import strategies as st

from ptc_notebook.sandbox.framing import Channel

messages = st.lists(st.binary() | st.integers(65_000, 66_000).map(bytes), min_size=1, max_size=4)


class Tap(socket.socket):
    data = b""

    def sendall(self, data):
        self.data += data


def on_the_wire(sent):
    with Tap() as tap:
        for message in sent:
            Channel(tap).send(message)
    return tap.data


def arrivals(stream, cuts):
    """What is received when `stream` comes in pieces, with a wait in vain after each."""
    near, far = socket.socketpair()
    with near, far:
        far.setblocking(False)
        channel, received = Channel(far), []
        edges = sorted({*cuts, *range(0, len(stream), 4096), len(stream)})
        for start, end in itertools.pairwise(edges):
            near.sendall(stream[start:end])
            with contextlib.suppress(BlockingIOError):
                while True:
                    received.append(channel.receive())
        near.close()
        far.setblocking(True)
        with pytest.raises(EOFError):
            while True:
                received.append(channel.receive())
    return received


@given(messages, st.data())
def test_messages_arrive_whole_however_the_stream_is_cut(sent, data):
    stream = on_the_wire(sent)
    assert arrivals(stream, data.draw(st.lists(st.integers(0, len(stream))))) == sent


@given(messages, st.data())
def test_a_stream_that_ends_early_never_gives_part_of_a_message(sent, data):
    lost = data.draw(st.integers(1, len(on_the_wire(sent[-1:]))))
    assert arrivals(on_the_wire(sent)[:-lost], []) == sent[:-1]
