"""Drive one V8 isolate through mini-racer's C interface, on V8's own thread.

mini-racer gives each isolate a thread, and its Python classes hand every operation to that thread and wait.
A step needs two operations, so it would wake a thread four times, which costs more than the step's work.
Here a generator posts operations, and V8's thread resumes it with each result. No thread is woken.

The C interface is not public, which is one reason why the package pins mini-racer's minor version.
"""

from __future__ import annotations

import ctypes
import queue
from collections.abc import Generator
from typing import Any

from py_mini_racer import DEFAULT_V8_FLAGS, init_mini_racer
from py_mini_racer._dll import MR_CALLBACK

Handle = Any
"""A handle points to a value that the C side keeps until it is freed, or the isolate is."""
Driver = Generator[None, Handle, None]
"""A driver yields after each operation whose result it wants, and is sent that result."""

# Every isolate is new, and would spend half of a busy program's time collecting while this space grew.
_ROOM_FOR_NEW_OBJECTS = "--min-semi-space-size=16"
_INTEGER, _STRING, _FIRST_ERROR = 3, 5, 200
_UNWANTED, _WANTED = 0, 1

_v8: Any = init_mini_racer(flags=[*DEFAULT_V8_FLAGS, _ROOM_FOR_NEW_OBJECTS])


class Isolate:
    def __init__(self, source: bytes) -> None:
        """Evaluate `source`, which must give a list. `export` gives a handle on an item."""
        self._ended: queue.SimpleQueue[BaseException] = queue.SimpleQueue()
        self._callback = MR_CALLBACK(self._on_result)
        self._context = _v8.mr_init_context(self._callback)
        self._exported: Handle = None
        self.drive(self._load(source))

    def _load(self, source: bytes) -> Driver:
        # Python would otherwise make and free a state for V8's thread at every result.
        self._thread_state = ctypes.pythonapi.PyGILState_Ensure()
        self.evaluate(source)
        self._exported = yield

    def export(self, index: int) -> Handle:
        """Return an item of the source's list. It waits for V8's thread, so no driver may call it."""
        key = _v8.mr_alloc_int_val(self._context, index, _INTEGER)
        return _v8.mr_get_object_item(self._context, self._exported, key)

    def drive(self, driver: Driver) -> None:
        """Run `driver` to its end, and raise what it raises."""
        self._driver = driver
        # V8's thread starts the driver too, or a result could arrive before the driver had yielded.
        self._is_started = False
        self.evaluate(b"0")
        if not isinstance(ending := self._ended.get(), StopIteration):
            raise ending

    def _on_result(self, kind: int, result: Handle) -> None:
        try:
            if kind == _UNWANTED:
                _v8.mr_free_value(self._context, result)
            elif self._is_started:
                self._driver.send(result)
            else:
                self._is_started = True
                next(self._driver)
        except BaseException as ending:
            self._ended.put(ending)

    def evaluate(self, source: bytes) -> None:
        text = _v8.mr_alloc_string_val(self._context, source, len(source), _STRING)
        _v8.mr_eval(self._context, text, _WANTED)
        _v8.mr_free_value(self._context, text)

    def call(self, function: Handle, arguments: Handle) -> None:
        _v8.mr_call_function(self._context, function, function, arguments, _WANTED)

    def tell(self, function: Handle, this: bytes, arguments: Handle) -> None:
        """Call `function` on a string, and drop the result. Changing `arguments` would need a wait."""
        text = _v8.mr_alloc_string_val(self._context, this, len(this), _STRING)
        _v8.mr_call_function(self._context, function, text, arguments, _UNWANTED)
        _v8.mr_free_value(self._context, text)

    def take(self, result: Handle) -> tuple[bytes, bool]:
        """Free a string or an error, and return its text and whether it was an error."""
        value = result.contents
        is_error = value.type >= _FIRST_ERROR
        text = (
            ctypes.string_at(value.value.value_ptr, value.len) if is_error or value.type == _STRING else b""
        )
        _v8.mr_free_value(self._context, result)
        return text, is_error

    def limit_memory(self, size: int) -> None:
        _v8.mr_set_hard_memory_limit(self._context, size)

    @property
    def ran_out_of_memory(self) -> bool:
        return bool(_v8.mr_hard_memory_limit_reached(self._context))

    def _unload(self) -> Driver:
        ctypes.pythonapi.PyGILState_Release(self._thread_state)
        yield from ()

    def close(self) -> None:
        self.drive(self._unload())
        _v8.mr_free_context(self._context)
        del self._callback, self._driver
