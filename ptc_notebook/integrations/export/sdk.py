"""Give a function to the Agents SDK as a tool, with its approval, guardrails and timeout.

Only exported modules run this file, from the copy that `runtime` puts in them. Arguments and results go
through copies of the very files that the notebook runs.
"""

from __future__ import annotations

import asyncio
import contextlib
import contextvars
import dataclasses
import functools
import inspect
import itertools
import json
import types
from collections.abc import Callable, Iterator
from typing import Any

import agents

from ...record import secrets
from ...record.errors import ToolError
from ...tools.arguments import SignatureArguments, is_async
from ...tools.big_integers import ExactArguments
from ...tools.kinds.handlers import PatchResults, patch_function, shell_function
from ...tools.results import Results, SchemaResults, TypedResults, results_of, return_annotation
from ...tools.schema_arguments import SchemaArguments
from ...tools.typed_dicts import acceptable
from ...tools.validation import SchemaCheck

_MOST_AT_ONCE = 32


@dataclasses.dataclass
class SdkCall:
    """What approval checks, guardrails and `current_call` are given."""

    id: str
    tool: str
    arguments: Any
    caller: str | None = None


class _TimedOut(ToolError):
    """The call was given up, and may still make its write."""


def _writes_of(context: Any) -> dict[str, set[str]]:
    """Return the ids of a run's calls for each write. Its tools share `usage`, and `to_state` copies that."""
    shared = vars(context.usage) if hasattr(context, "usage") else {}  # A test may pass a stand-in.
    writes: dict[str, set[str]] = shared.setdefault("_ptc_writes", {})
    return writes


_running: contextvars.ContextVar[SdkCall | None] = contextvars.ContextVar("call", default=None)
current_call = _running.get


async def _settled(value: Any) -> Any:
    value = await value if inspect.isawaitable(value) else value
    return [part async for part in value] if inspect.isasyncgen(value) else value


def _caller_of(item: Any) -> str | None:
    if item is None:
        return None
    caller = item.get("caller") if isinstance(item, dict) else getattr(item, "caller", None)
    kind = caller.get("type") if isinstance(caller, dict) else getattr(caller, "type", None)
    return "programmatic" if kind == "program" else "direct"


def _is_tool_error(error: Exception) -> bool:
    """Recognise the installed package's `ToolError` too, which a tool that was imported raises."""
    names = ((kind.__module__.partition(".")[2], kind.__name__) for kind in type(error).__mro__)
    return ("record.errors", "ToolError") in names


def _summary(error: Exception) -> str:
    return secrets.clean(str(error) if _is_tool_error(error) else f"{type(error).__name__}: {error}")


@dataclasses.dataclass(eq=False, kw_only=True)
class _Gates:
    """What stands round one tool: its approval, its guardrails, its timeout and its cap on calls at once."""

    full_name: str
    allowed_callers: Any
    needs_approval: Any = False
    writes: bool = False
    timeout: float | None = None
    concurrency: int | None = None
    tool_input_guardrails: Any = ()
    tool_output_guardrails: Any = ()

    def __post_init__(self) -> None:
        self._slots = functools.lru_cache(8)(lambda loop, size: asyncio.Semaphore(size))

    def _for_each_caller(self, call: SdkCall) -> list[SdkCall]:
        """List the call once for each caller that it may have, where the SDK does not say which."""
        callers = [call.caller] if call.caller else self.allowed_callers
        return [dataclasses.replace(call, caller=caller) for caller in callers]

    def approval(self, ask: Callable[..., Any]) -> Any:
        """Return the SDK's `needs_approval`: `ask`, unless the answer is always the same."""
        return self.needs_approval is True or (ask if self.needs_approval or self.writes else False)

    async def ask(self, context: Any, call_id: str, arguments: Any, identity: bytes = b"") -> bool:
        """Say whether a call needs approval, by the tool's own check or as the repeat of a write."""
        is_repeat = False
        for form in (arguments, json.loads(identity) if identity else arguments):
            key = json.dumps([self.full_name, form], sort_keys=True)
            holders = _writes_of(context).setdefault(key, set()) if self.writes else set()
            holders.add(call_id)
            is_repeat |= len(holders) > 1
        calls = self._for_each_caller(SdkCall(call_id, self.full_name, arguments))
        return (
            any([await _settled(self.needs_approval(c)) for c in calls if self.needs_approval]) or is_repeat
        )

    @contextlib.contextmanager
    def releasing(self, context: Any, call_id: str) -> Iterator[None]:
        """Let a write be tried again if the block raises `ToolError`, which says that nothing changed."""
        try:
            yield
        except Exception as error:
            if self.writes and _is_tool_error(error) and not isinstance(error, _TimedOut):
                for holders in _writes_of(context).values():
                    holders.discard(call_id)
            raise

    async def guard(self, guardrails: Any, call: SdkCall, *result: Any) -> None:
        for guardrail, each in itertools.product(guardrails, self._for_each_caller(call)):
            if await _settled(guardrail(each, *result)) is False:
                raise TypeError("A guardrail refuses by raising ToolError, not by returning False.")

    async def run(self, work: functools.partial[Any], results: Results) -> bytes:
        """Run a call. A plain function stays on the loop's thread by default, as a connection may need."""
        awaits = is_async(work)

        def start() -> Any:
            try:
                value = work()
            except SystemExit as error:
                raise RuntimeError(f"The tool raised SystemExit: {error}") from None
            is_pending = inspect.isawaitable(value) or inspect.isasyncgen(value)
            return value if is_pending else results.to_json(value)

        async def complete() -> bytes:
            threaded = (self.timeout or self.concurrency) and not awaits
            value = await asyncio.to_thread(start) if threaded else start()
            return value if isinstance(value, bytes) else results.to_json(await _settled(value))

        async with self._slots(
            asyncio.get_running_loop(), self.concurrency or (_MOST_AT_ONCE if awaits else 1)
        ):
            task = asyncio.create_task(complete())
            try:
                done, _ = await asyncio.wait([task], timeout=self.timeout)
            finally:
                task.cancel()
        if not done:
            raise _TimedOut(f"{self.full_name} timed out after {self.timeout:g} s. It may still complete.")
        return task.result()


def sdk_tool(
    function: Any,
    *,
    kind: Any = agents.FunctionTool,
    typed: bool = False,
    output_type: Any = None,
    check_arguments: Any = None,
    check_result: Any = None,
    big_integers: str | None = None,
    failure_error_function: Any = None,
    **definition: Any,
) -> Any:
    """Make `function` a tool of the SDK. `definition` has its gates, and all that the model sees of it.

    Arguments are converted by their annotations, unless `check_arguments` is a JSON Schema, or True for the
    one that the model sees. A result is checked against `check_result`, `output_type` or, if `typed`, the
    return annotation.
    """
    own = {
        field.name: definition.pop(field.name)
        for field in dataclasses.fields(_Gates)
        if field.name in definition
    }
    name, schema, as_strings = definition["name"], definition.get("params_json_schema"), bool(big_integers)
    gates = _Gates(**{"full_name": name} | own)
    has_output_schema = "output_json_schema" in definition
    refused: dict[str, ToolError] = {}

    @functools.cache
    def arguments() -> ExactArguments:
        if check_arguments is None:
            return ExactArguments(SignatureArguments(function, name, {}), as_strings)
        checked: Any = schema if check_arguments is True else check_arguments
        return ExactArguments(SchemaArguments(checked, name), as_strings)

    @functools.cache
    def results() -> Results:
        if check_result is not None:
            return SchemaResults(check_result, as_strings)
        if output_type is not None:
            return TypedResults(acceptable(output_type), as_strings)
        return results_of(return_annotation(function) if typed else Any, as_strings)

    def bind(given: Any, from_program: bool) -> functools.partial[Any]:
        if schema is None:
            return functools.partial(function, given)
        try:
            getattr(function, "require_exported", bool)()
            by_position, by_name = arguments().bind(json.dumps(given).encode(), from_program)
        except Exception as error:  # A validator of the user's may raise anything.
            raise ToolError(_summary(error)) from None
        return functools.partial(function, *by_position, **by_name)

    async def attempt(context: Any, call: SdkCall) -> bytes:
        if refusal := refused.pop(repr((call.id, call.arguments)), None):
            raise refusal
        with gates.releasing(context, call.id):
            work = bind(call.arguments, call.caller == "programmatic")
            await gates.guard(gates.tool_input_guardrails, call)
        try:
            with gates.releasing(context, call.id):
                result = await gates.run(work, results())
        except Exception as error:
            if _is_tool_error(error):
                raise
            if failure_error_function and not hasattr(error, "not_exported"):
                return results().to_json(await _settled(failure_error_function(error)))
            if has_output_schema and results().is_enforced and call.caller == "programmatic":
                raise
            raise ToolError(_summary(error)) from None
        if gates.tool_output_guardrails:
            await gates.guard(gates.tool_output_guardrails, call, json.loads(result))
        if has_output_schema and not result.startswith(b"{"):  # The SDK would end the run.
            raise ToolError(f"{gates.full_name} ran, and its result is not the object that it declares.")
        return result

    async def invoke(context: Any, text: str) -> str:
        try:
            given = json.loads(text or "{}") if schema else text
        except ValueError:
            given = text
        call = SdkCall(context.tool_call_id, gates.full_name, given, _caller_of(context.tool_call))
        _running.set(call)
        try:
            result = await attempt(context, call)
        except Exception as error:
            if not _is_tool_error(error):
                raise
            return json.dumps({"error": _summary(error)}, ensure_ascii=False, separators=(",", ":"))
        return str(json.loads(result)) if result.startswith(b'"') else result.decode()

    async def ask(context: Any, given: Any, call_id: str) -> bool:
        try:
            bind(given, False)
        except ToolError as error:  # The check never sees bad arguments, and the call is refused.
            refused[repr((call_id, given))] = error
            return False
        identity = arguments().identity(json.dumps(given).encode()) if schema else b""
        return await gates.ask(context, call_id, given, identity)

    gate = gates.approval(ask)
    return kind(
        on_invoke_tool=invoke, needs_approval=gate, allowed_callers=gates.allowed_callers, **definition
    )


class _BuiltIn:
    """The path of a call to the shell or apply_patch tool, whose arguments come as an object."""

    def __init__(self, function: Callable[..., Any], results: Results, options: dict[str, Any]) -> None:
        self._function, self._results = function, results
        self._gates = gates = _Gates(full_name=function.__name__, **options)
        self.options = {"needs_approval": gates.approval(self._ask), "allowed_callers": gates.allowed_callers}

    def _arguments(self, request: Any) -> dict[str, Any]:
        return {name: getattr(request, name) for name in inspect.signature(self._function).parameters}

    async def _ask(self, context: Any, request: Any, call_id: str) -> bool:
        return await self._gates.ask(context, call_id, self._arguments(request))

    async def run(self, context: Any, call_id: str, request: Any, caller: str | None = None) -> Any:
        gates = self._gates
        _running.set(call := SdkCall(call_id, gates.full_name, self._arguments(request), caller))
        with gates.releasing(context, call_id):
            await gates.guard(gates.tool_input_guardrails, call)
            work = functools.partial(self._function, **call.arguments)
            result = json.loads(await gates.run(work, self._results))
        await gates.guard(gates.tool_output_guardrails, call, result)
        return result


def sdk_shell(executor: Any, **options: Any) -> agents.ShellTool:
    """Make the SDK's shell tool. `executor` takes one command, as for `shell_tool`."""
    path = _BuiltIn(shell_function(executor), Results(), options)

    async def execute(request: Any) -> agents.ShellResult:
        data = request.data
        result = await path.run(request.ctx_wrapper, data.call_id, data.action, _caller_of(data.raw))
        return agents.ShellResult(
            [
                agents.ShellCommandOutput(
                    ran["stdout"], ran["stderr"], agents.ShellCallOutcome(**ran["outcome"])
                )
                for ran in result["output"]
            ]
        )

    return agents.ShellTool(executor=execute, **path.options)


def sdk_apply_patch(editor: Any, **options: Any) -> agents.ApplyPatchTool:
    """Make the SDK's apply_patch tool. `editor` takes one operation, as for `apply_patch_tool`."""
    path = _BuiltIn(patch_function(editor), PatchResults(), options)

    async def execute(operation: Any) -> agents.ApplyPatchResult:
        return agents.ApplyPatchResult(**await path.run(operation.ctx_wrapper, operation.call_id, operation))

    methods = types.SimpleNamespace(create_file=execute, update_file=execute, delete_file=execute)
    return agents.ApplyPatchTool(editor=methods, **path.options)


class SdkOutput(agents.AgentOutputSchemaBase):
    """An agent's output type that is known only by its JSON Schema. The answer arrives as plain JSON."""

    def __init__(self, schema: dict[str, Any]) -> None:
        self._schema, self._check = schema, SchemaCheck(schema)

    def name(self) -> str:
        return "answer"

    def json_schema(self) -> dict[str, Any]:
        return self._schema

    def is_plain_text(self) -> bool:
        return False

    def is_strict_json_schema(self) -> bool:
        return False

    def validate_json(self, json_str: str) -> Any:
        try:
            problem = self._check.problem(answer := json.loads(json_str), "answer")
        except ValueError as error:
            problem = f"The answer is not JSON: {error}"
        if problem:
            raise agents.ModelBehaviorError(problem)
        return answer
