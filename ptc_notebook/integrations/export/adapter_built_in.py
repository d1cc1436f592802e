"""This adapter runs a shell tool or an apply_patch tool. It is copied only into modules that have one."""

import functools
import subprocess
import types
import typing

from agents import (
    ApplyPatchResult,
    ApplyPatchTool,
    ShellCallOutcome,
    ShellCommandOutput,
    ShellResult,
    ShellTool,
)

from ptc_notebook.integrations.export.adapter import SdkCall, _caller_of, _Gates, _is_async, _running
from ptc_notebook.integrations.export.adapter_values import ToolError


def _field_of(value: typing.Any, name: str, default: typing.Any = None) -> typing.Any:
    found = value.get(name, default) if isinstance(value, dict) else getattr(value, name, default)
    return found.decode(errors="replace") if isinstance(found, bytes) else found


def _approval(gates: _Gates, fields: tuple[str, ...]) -> typing.Any:
    async def ask(context: typing.Any, request: typing.Any, call_id: str) -> bool:
        return await gates.ask(call_id, {field: getattr(request, field) for field in fields})

    return ask if callable(gates.needs_approval) else gates.needs_approval


async def _guarded(gates: _Gates, call: SdkCall, work: typing.Any) -> typing.Any:
    _running.set(call)
    await gates.guard(gates.tool_input_guardrails, call)
    result = await work()
    await gates.guard(gates.tool_output_guardrails, call, result)
    return result


def sdk_shell(executor: typing.Any, **options: typing.Any) -> ShellTool:
    """`executor` takes one command, and returns its text or something like a `CompletedProcess`."""
    gates, fields = _Gates(full_name="shell", **options), ("commands", "timeout_ms", "max_output_length")

    async def run_each(commands: list[str]) -> dict[str, typing.Any]:
        output: list[dict[str, typing.Any]] = []
        for command in commands:
            stopped = False
            try:
                ran = await gates.run(
                    functools.partial(executor, command), lambda ran: ran, _is_async(executor)
                )
            except (subprocess.SubprocessError, TimeoutError) as error:
                ran, stopped = error, True
            except ToolError as error:
                if not output:
                    raise
                ran, stopped = {"stderr": str(error), "exit_code": 1}, True
            ran = {"stdout": ran} if isinstance(ran, str | bytes) else ran
            outcome = {
                "type": "exit",
                "exit_code": _field_of(ran, "exit_code", _field_of(ran, "returncode", 0)),
            }
            if isinstance(ran, subprocess.TimeoutExpired | TimeoutError):
                outcome = {"type": "timeout"}
            output.append(
                {name: _field_of(ran, name) or "" for name in ("stdout", "stderr")} | {"outcome": outcome}
            )
            if stopped:
                break
        return {"output": output}

    async def execute(request: typing.Any) -> ShellResult:
        data = request.data
        arguments = {field: getattr(data.action, field) for field in fields}
        call = SdkCall(data.call_id, "shell", arguments, _caller_of(data.raw))
        result = await _guarded(gates, call, lambda: run_each(data.action.commands))
        return ShellResult(
            [
                ShellCommandOutput(ran["stdout"], ran["stderr"], ShellCallOutcome(**ran["outcome"]))
                for ran in result["output"]
            ]
        )

    return ShellTool(
        executor=execute, needs_approval=_approval(gates, fields), allowed_callers=gates.allowed_callers
    )


def sdk_apply_patch(editor: typing.Any, **options: typing.Any) -> ApplyPatchTool:
    """`editor` is a function of the operation, or has a method for each type of operation."""
    gates, fields = _Gates(full_name="apply_patch", **options), ("type", "path", "diff")

    def finish(done: typing.Any) -> dict[str, typing.Any]:
        output = done if isinstance(done, str) else _field_of(done, "output")
        return {"status": _field_of(done, "status") or "completed", "output": output or ""}

    async def execute(operation: typing.Any) -> ApplyPatchResult:
        edit, arguments = getattr(editor, operation.type, editor), {f: getattr(operation, f) for f in fields}
        call = SdkCall(operation.call_id, "apply_patch", arguments)
        result = await _guarded(
            gates, call, lambda: gates.run(lambda: edit(operation), finish, _is_async(edit))
        )
        return ApplyPatchResult(**result)

    methods = types.SimpleNamespace(create_file=execute, update_file=execute, delete_file=execute)
    return ApplyPatchTool(
        editor=methods, needs_approval=_approval(gates, fields), allowed_callers=gates.allowed_callers
    )
