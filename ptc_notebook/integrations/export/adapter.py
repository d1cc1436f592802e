"""This adapter takes each call under the Agents SDK along the path that it took here.

It is never imported from this package: all that follows its imports is copied into each exported module.
One set of tests runs the same cases through it and through `tools.lifecycle`.
"""

import asyncio
import contextvars
import dataclasses
import functools
import inspect
import itertools
import json
import typing

import pydantic
from agents import FunctionTool

from ptc_notebook.integrations.export.adapter_values import (
    ToolError,
    _annotation,
    _as_json,
    _binder,
    _exact,
    _misfit,
    _signature,
)


@dataclasses.dataclass
class SdkCall:
    """Approval checks, guardrails and `current_call` are given this."""

    id: str
    tool: str
    arguments: typing.Any
    caller: str | None = None


_running: contextvars.ContextVar[SdkCall | None] = contextvars.ContextVar("call", default=None)
current_call = _running.get


async def _settled(value: typing.Any) -> typing.Any:
    value = await value if inspect.isawaitable(value) else value
    return [part async for part in value] if inspect.isasyncgen(value) else value


def _caller_of(item: typing.Any) -> str | None:
    if item is None:
        return None
    caller = item.get("caller") if isinstance(item, dict) else getattr(item, "caller", None)
    kind = caller.get("type") if isinstance(caller, dict) else getattr(caller, "type", None)
    return "programmatic" if kind == "program" else "direct"


@dataclasses.dataclass(eq=False, kw_only=True)
class _Gates:
    """These stand round one tool: its approval, its guardrails, its timeout and its cap on calls at once."""

    full_name: str
    allowed_callers: typing.Any
    needs_approval: typing.Any = False
    timeout: float | None = None
    concurrency: int | None = None
    tool_input_guardrails: typing.Any = ()
    tool_output_guardrails: typing.Any = ()

    def __post_init__(self) -> None:
        self._slots = functools.lru_cache(8)(lambda loop, size: asyncio.Semaphore(size))

    def for_each_caller(self, call: SdkCall) -> list[SdkCall]:
        """Where the SDK does not say who is calling, a call must pass for every caller that it may have."""
        return (
            [call] if call.caller else [dataclasses.replace(call, caller=by) for by in self.allowed_callers]
        )

    async def ask(self, call_id: str, arguments: typing.Any) -> bool:
        calls = self.for_each_caller(SdkCall(call_id, self.full_name, arguments))
        return any([await _settled(self.needs_approval(call)) for call in calls])

    async def guard(self, guardrails: typing.Any, call: SdkCall, *result: typing.Any) -> None:
        for guardrail, each in itertools.product(guardrails, self.for_each_caller(call)):
            if await _settled(guardrail(each, *result)) is False:
                raise TypeError("A guardrail refuses by raising ToolError, not by returning False.")

    async def run(self, work: typing.Any, finish: typing.Any, is_async: bool) -> typing.Any:
        """A plain function stays on the loop's thread, as a sqlite3 connection needs, by default."""

        def start() -> typing.Any:
            try:
                value = work()
            except SystemExit as error:
                raise RuntimeError(f"The tool raised SystemExit: {error}") from None
            return value if inspect.isawaitable(value) or inspect.isasyncgen(value) else [finish(value)]

        async def complete() -> typing.Any:
            threaded = (self.timeout or self.concurrency) and not is_async
            value = await asyncio.to_thread(start) if threaded else start()
            return value[0] if isinstance(value, list) else finish(await _settled(value))

        async with self._slots(asyncio.get_running_loop(), self.concurrency or (32 if is_async else 1)):
            task = asyncio.create_task(complete())
            try:
                done, _ = await asyncio.wait([task], timeout=self.timeout)
            finally:
                task.cancel()
        if not done:
            raise ToolError(f"{self.full_name} timed out after {self.timeout:g} s. It may still complete.")
        return task.result()


def _is_async(function: typing.Any) -> bool:
    forms = (function, inspect.unwrap(function), type(function).__call__)
    return any(inspect.iscoroutinefunction(form) or inspect.isasyncgenfunction(form) for form in forms)


def sdk_tool(
    function: typing.Any,
    *,
    kind: typing.Any = FunctionTool,
    typed: bool = False,
    output_type: typing.Any = typing.Any,
    check_arguments: typing.Any = None,
    check_result: typing.Any = None,
    conversions: typing.Any = None,
    big_integers: str | None = None,
    failure_error_function: typing.Any = None,
    **definition: typing.Any,
) -> typing.Any:
    """This makes `function` a tool of the SDK. `definition` has its gates, and all that the model sees of it.

    Arguments are converted by their annotations, unless `check_arguments` is a JSON Schema, or True for the
    one that the model sees. A result is checked against `check_result`, `output_type` or, if `typed`, the
    return annotation.
    """
    own = {name: definition.pop(name) for name in _Gates.__annotations__ if name in definition}
    gates = _Gates(**{"full_name": definition["name"]} | own)
    schema, digits = definition.get("params_json_schema"), big_integers == "string"
    binder = functools.cache(lambda: _binder(function, schema, conversions))
    refused: dict[str, ToolError] = {}

    @functools.cache
    def adapter() -> typing.Any:
        annotation = _annotation(function, _signature(function).return_annotation) if typed else None
        return pydantic.TypeAdapter(annotation or output_type)

    def as_json(value: typing.Any) -> str:
        return _as_json(value, adapter(), check_result, digits)

    def bind(given: typing.Any, rounded: bool) -> typing.Any:
        if schema is None:
            return functools.partial(function, given)
        if not isinstance(given, dict):
            raise ToolError("Bad arguments: they must be one JSON object.")
        given = _exact(given, [schema], schema, digits, rounded)
        if check_arguments is None:
            return binder()(given)
        if problem := _misfit(given, schema if check_arguments is True else check_arguments):
            raise ToolError(f"Bad arguments: {problem}.")
        return functools.partial(function, **given)

    async def attempt(call: SdkCall) -> str:
        if refusal := refused.pop(repr((call.id, call.arguments)), None):
            raise refusal
        work = bind(call.arguments, call.caller == "programmatic")
        await gates.guard(gates.tool_input_guardrails, call)
        try:
            result: str = await gates.run(work, as_json, _is_async(function))
        except ToolError:
            raise
        except Exception as error:
            if failure_error_function and not hasattr(error, "not_exported"):
                return as_json(await _settled(failure_error_function(error)))
            if "output_json_schema" in definition and call.caller == "programmatic":
                raise
            raise ToolError(f"{type(error).__name__}: {error}") from None
        await gates.guard(gates.tool_output_guardrails, call, json.loads(result))
        return result

    async def invoke(context: typing.Any, text: str) -> str:
        try:
            arguments = json.loads(text or "{}") if schema else text
        except ValueError:
            arguments = text
        call = SdkCall(context.tool_call_id, gates.full_name, arguments, _caller_of(context.tool_call))
        _running.set(call)
        try:
            result = await attempt(call)
        except ToolError as error:
            return json.dumps({"error": str(error)})
        return str(json.loads(result)) if result.startswith('"') else result

    async def ask(context: typing.Any, arguments: typing.Any, call_id: str) -> bool:
        try:
            bind(arguments, False)
        except ToolError as error:  # The check never sees bad arguments, and the call is refused.
            refused[repr((call_id, arguments))] = error
            return False
        return await gates.ask(call_id, arguments)

    gate = ask if callable(gates.needs_approval) else gates.needs_approval
    return kind(
        on_invoke_tool=invoke, needs_approval=gate, allowed_callers=gates.allowed_callers, **definition
    )
