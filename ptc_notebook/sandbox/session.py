"""Run one program in one isolate, from its start to its end."""

from __future__ import annotations

import re
import secrets
import time
from collections.abc import Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, Self

import orjson

from ptc_notebook.record.errors import Failure
from ptc_notebook.record.events import Unportable
from ptc_notebook.record.limits import Limits
from ptc_notebook.record.setup import identifier
from ptc_notebook.sandbox import framing, hints, parts, pool
from ptc_notebook.sandbox.process import Worker, WorkerDied

_FENCE = re.compile(r"\A(\s*(`{3,})[\w ]*\r?\n)(.*?)(\2\s*)\Z", re.DOTALL)


def split_fence(code: str) -> tuple[str, str, str]:
    """Return the opening of a Markdown fence round the code, if any, the code, and the fence's end."""
    fence = _FENCE.match(code)
    return (fence[1], fence[3], fence[4]) if fence else ("", code, "")


@dataclass(slots=True)
class Step:
    """What a program did before it next had to wait."""

    done: bool
    failure: Failure | None = None
    calls: Sequence[tuple[str, str, int | None]] = ()
    """Each new call has a tool, its arguments as JSON, and a line."""
    timers: Sequence[tuple[int, int]] = ()
    """Each new timer has a number, and a delay in milliseconds."""
    cleared: Sequence[int] = ()
    output: tuple[str, ...] = ()
    images: tuple[str, ...] = ()
    unportable: tuple[tuple[Unportable, int | None], ...] = ()
    clock: tuple[tuple[int, int], ...] = ()
    cpu_seconds: float = 0
    probe: Any = None
    """What the probe reported."""


@dataclass(frozen=True, slots=True)
class Determinism:
    """All that a program could otherwise see differently on a second run."""

    seed: int
    epoch_ms: int
    clock: Sequence[tuple[int, int]] = ()
    """The clock gives these readings first."""
    virtual: bool = False
    """Whether time then goes on from the last reading, instead of by the real clock."""

    @classmethod
    def fresh(cls) -> Determinism:
        return cls(parts.FIRST_TRACKED_SEED + secrets.randbits(31), int(time.time() * 1000))


class Sandbox:
    """One program's isolate, as a context manager. Whatever goes wrong, each method returns a `Step`."""

    def __init__(self, limits: Limits) -> None:
        self.limits = limits
        self.deadline = time.monotonic() + limits.wall_seconds
        self._worker: Worker | None = None
        self._code = ""
        self._is_observed = False
        self._tools: Collection[str] = ()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def close(self) -> None:
        worker, self._worker = self._worker, None
        if worker is not None:
            pool.release(worker)

    async def start(
        self,
        code: str,
        tools: Collection[str],
        determinism: Determinism,
        *,
        refused: Mapping[str, str] | None = None,
        inputs: bytes | None = None,
        probe: str | None = None,
    ) -> Step:
        """Run the program up to its first wait.

        Args:
            code: The program.
            tools: The names that it may call.
            determinism: Its clock and random numbers.
            refused: For other names that exist, why it may not call them, as "is direct-only".
            inputs: A JSON object, which the program gets as the global `inputs`.
            probe: JavaScript for a function that takes `{code, sourceName}` and returns an object with
                `compiled(program)`, `sending(arguments)`, `promise(promise, position, line, quotedName)`,
                `result(value, position)`, `emitting(value)`, `end()` and `report()`. The program gets what
                `promise` and `result` return, and each step holds what `report` returns.
        """
        if len(code.encode()) > self.limits.code_bytes:
            return Step(True, self.limits.breach("code_bytes"))
        opening, body, _ = split_fence(code)
        self._code, self._tools = "\n" * opening.count("\n") + body, tools
        if not self._code.strip():
            return Step(True, hints.EMPTY)
        setup = {
            "code": self._code,
            "callable": {alias: name for name in tools for alias in (name, identifier(name))},
            "refused": {
                alias: why for name, why in (refused or {}).items() for alias in (name, identifier(name))
            },
            "limits": self.limits,
            "seed": determinism.seed,
            "epoch_ms": determinism.epoch_ms,
            "tape": determinism.clock,
            "virtual": determinism.virtual,
            "inputs": inputs and orjson.Fragment(inputs),
            "probe": probe,
            **parts.runtime_for(self._code, determinism.seed),
        }
        self._is_observed = probe is not None
        await self._acquire()
        step = await self._step(framing.START + orjson.dumps(setup))
        if opening:
            step.unportable = (("fence", opening.count("\n")), *step.unportable)
        return step

    async def settle(self, results: Iterable[tuple[int, bytes]]) -> Step:
        """Resolve calls, each given by its position among the program's calls, with JSON."""
        pieces = [framing.SETTLE, b"["]
        for position, result in results:  # Joined once, since a result can be large.
            pieces += (b",%d," % position if len(pieces) > 2 else b"%d," % position, result)
        return await self._step(b"".join([*pieces, b"]"]))

    async def fire(self, timer: int) -> Step:
        return await self._step(b"%b%d" % (framing.SETTLE, timer))

    async def end_probe(self) -> Any:
        """Tell the probe that the program is over, and return its last report."""
        return (await self._step(framing.SETTLE + b"null")).probe if self._worker else None

    async def _acquire(self) -> None:
        """Wait for a worker, and move the deadline by as much, since that is not the program's time."""
        began = time.monotonic()
        self._worker = await pool.acquire(is_brief=self._is_observed)
        self.deadline += time.monotonic() - began

    async def _step(self, message: bytes) -> Step:
        worker = self._worker
        assert worker is not None, "the program has ended"
        remaining = self.deadline - time.monotonic()
        if remaining <= 0:
            return Step(True, self.limits.breach("wall_seconds"))
        try:
            reply = await worker.ask(message, remaining)
        except BaseException as error:
            self._worker = None
            pool.discard(worker)
            if isinstance(error, TimeoutError):
                return Step(True, self.limits.breach("wall_seconds"))
            if isinstance(error, WorkerDied):
                if error.while_idle and message.startswith(framing.START):
                    await self._acquire()
                    return await self._step(message)
                return Step(True, self._cause_of_death(error))
            raise
        report = orjson.loads(reply[framing.CPU_SECONDS.size :])
        return Step(
            report["done"],
            report["failure"] and hints.explain(report["failure"], self._code, self._tools, self.limits),
            report["calls"],
            report["timers"],
            report["cleared"],
            tuple(report["output"]),
            tuple(report["images"]),
            tuple(map(tuple, report["flags"])) if report["flags"] else (),
            tuple(map(tuple, report["clock"])) if report["clock"] else (),
            framing.CPU_SECONDS.unpack_from(reply)[0],
            report["probe"],
        )

    def _cause_of_death(self, death: WorkerDied) -> Failure:
        if death.code == framing.EXIT_CPU:
            return self.limits.breach("cpu_seconds")
        if death.code == framing.EXIT_MEMORY:
            return self.limits.breach("memory_mb")
        said = re.findall(r"^(?:# *)?(Fatal .*|\w+(?:Error|Exception)\b.*)", death.stderr, re.MULTILINE)
        return Failure(
            "crashed",
            f"V8 stopped with exit code {death.code}{f' ({said[-1]})' if said else ''}. "
            "Unless it was killed from "
            "outside, the program most likely built a value too large for "
            f"Limits.memory_mb={self.limits.memory_mb}. "
            "Hold less data at once. The next program gets a new V8.",
        )
