"""The kinds of tool, other than a function, that run here: custom, shell and apply_patch.

Each is a `Tool`, so its calls take the same path and have the same record on every route:

    kind         call.arguments                             call.result
    custom       a string                                   what the function returned
    shell        {commands, timeout_ms, max_output_length}  {output: [{stdout, stderr, outcome}]}
    apply_patch  {type, path, diff}                         {status: "completed", output}
"""

from __future__ import annotations

import contextlib
import dataclasses
import inspect
import subprocess
from collections.abc import Callable, Collection, Iterator, Mapping
from typing import Annotated, Any, Literal, Self, Unpack, overload

import orjson
import pydantic

from ptc_notebook.record.errors import ConfigError, ToolError
from ptc_notebook.record.setup import Schema, ToolKind, ToolSpec
from ptc_notebook.record.text import shorten, valid_unicode
from ptc_notebook.tools.arguments import Arguments, Bound, canonical, underlying
from ptc_notebook.tools.definition import Tool
from ptc_notebook.tools.encoding import InvalidResult, encode
from ptc_notebook.tools.options import ToolOptions
from ptc_notebook.tools.results import Results


def refuse_options(options: Mapping[str, Any], refused: Collection[str], what: str) -> None:
    for option in refused:
        if options.get(option):
            raise ConfigError(f"{what} cannot take `{option}`: the API has no such setting. Leave it out.")


class _Text:
    """The one string of a custom tool."""

    def __init__(self, name: str) -> None:
        self.schema: Schema = {"type": "string"}
        self._name = name

    def bind(self, arguments_json: bytes) -> Bound:
        text = orjson.loads(arguments_json)
        if not isinstance(text, str):
            given = shorten(arguments_json.decode(), 80)
            raise ToolError(f"Bad arguments: {self._name} takes one string as its input, not {given}.")
        return [text], {}

    def identity(self, arguments_json: bytes) -> bytes:
        return canonical(arguments_json)


class CustomTool(Tool):
    def __init__(
        self,
        function: Callable[..., Any],
        format: Mapping[str, Any] | None = None,
        **options: Unpack[ToolOptions],
    ) -> None:
        refuse_options(options, ("output_type", "output_json_schema"), "A custom tool")
        if format is not None and not _is_format(format):
            raise ConfigError(
                'format must be {"type": "text"} or {"type": "grammar", "syntax": "lark" or "regex", '
                f'"definition": "..."}}, not {format!r:.100}.'
            )
        self.handler = function
        self.format = None if format is None else dict(format)
        super().__init__(function, **options)

    def _read_arguments(self, name: str, descriptions: dict[str, str]) -> Arguments:
        signature = inspect.signature(self.function)
        is_method = inspect.isfunction(self.function) and "self" in signature.parameters
        try:
            signature.bind(*(["self", "text"] if is_method else ["text"]))
        except TypeError:
            raise ConfigError(
                f"A custom tool takes one string, and {name} does not. For other parameters, use ptc.tool."
            ) from None
        return _Text(name)

    def _read_results(self, name: str) -> Results:
        return Results()

    def _describe(self, name: str, description: str) -> ToolSpec:
        definition = {"format": self.format} if self.format else None
        return dataclasses.replace(super()._describe(name, description), kind="custom", definition=definition)

    def with_options(self, **options: Unpack[ToolOptions]) -> Self:
        return type(self)(self.function, self.format, **self.options | options)

    def __get__(self, instance: object, owner: type | None = None) -> Self:
        if instance is None or not inspect.isfunction(self.function):
            return self
        return type(self)(self.function.__get__(instance, owner), self.format, **self.options)


def _is_format(format: object) -> bool:
    match format:
        case {"type": "text"} | {"type": "grammar", "syntax": "lark" | "regex", "definition": str()}:
            return True
    return False


@overload
def custom_tool(
    function: Callable[..., Any],
    /,
    *,
    format: Mapping[str, Any] | None = None,
    **options: Unpack[ToolOptions],
) -> Tool: ...
@overload
def custom_tool(
    *, format: Mapping[str, Any] | None = None, **options: Unpack[ToolOptions]
) -> Callable[[Callable[..., Any]], Tool]: ...
def custom_tool(
    function: Callable[..., Any] | None = None,
    /,
    *,
    format: Mapping[str, Any] | None = None,
    **options: Unpack[ToolOptions],
) -> Any:
    """Makes a tool of a function that takes one string, such as SQL. A program calls `tools.name("...")`.

    Args:
        format: The API's input format, such as a grammar. It guides a model, and is not checked here.
        options: Those of `ptc.tool`, but for an output schema.
    """
    if function is None:
        return lambda function: CustomTool(function, format, **options)
    return CustomTool(function, format, **options)


class BuiltInTool(Tool):
    """A tool that the API defines. `handler` is what the user supplied to carry it out."""

    kind: ToolKind

    def __init__(self, handler: Any, **options: Unpack[ToolOptions]) -> None:
        what = f"The {self.kind} tool"
        refuse_options(options, ("namespace", "defer_loading", "output_type", "output_json_schema"), what)
        if options.get("name", self.kind) != self.kind:
            raise ConfigError(f"{what} is always called {self.kind}, as in the API. Leave `name` out.")
        if options.get("writes") is False:
            raise ConfigError(f"{what} always counts as a write. Leave `writes` out.")
        self.handler = handler
        super().__init__(self._function(), **options)

    def _function(self) -> Callable[..., Any]:
        raise NotImplementedError

    def _describe(self, name: str, description: str) -> ToolSpec:
        spec = super()._describe(self.kind, description)
        return dataclasses.replace(spec, kind=self.kind, writes=True)

    def with_options(self, **options: Unpack[ToolOptions]) -> Self:
        return type(self)(self.handler, **self.options | options)

    def __get__(self, instance: object, owner: type | None = None) -> Self:
        return self


def _is_async(function: Callable[..., Any]) -> bool:
    return inspect.iscoroutinefunction(function) or inspect.iscoroutinefunction(underlying(function))


def _as_text(stream: str | bytes | None) -> str:
    return stream.decode(errors="replace") if isinstance(stream, bytes) else valid_unicode(stream or "")


class _Ran(pydantic.BaseModel, from_attributes=True):
    """A `subprocess.CompletedProcess`, or a dict like one."""

    stdout: str | bytes | None
    stderr: str | bytes | None = None
    exit_code: int = pydantic.Field(0, validation_alias=pydantic.AliasChoices("exit_code", "returncode"))


class _Transcript:
    """The output of each command of one shell call."""

    def __init__(self, longest: int | None) -> None:
        self.output: list[dict[str, Any]] = []
        self._longest = longest

    def add(self, returned: object) -> None:
        try:
            ran = _Ran.model_validate(
                {"stdout": returned} if isinstance(returned, str | bytes | None) else returned
            )
        except pydantic.ValidationError:
            raise InvalidResult(
                "an executor must return a string, a subprocess.CompletedProcess, or a dict of stdout, "
                f"stderr and exit_code, not {returned!r:.80}"
            ) from None
        self._append(ran.stdout, ran.stderr, {"type": "exit", "exit_code": ran.exit_code})

    @contextlib.contextmanager
    def until_a_failure(self) -> Iterator[None]:
        try:
            yield
        except (subprocess.TimeoutExpired, TimeoutError) as error:
            self._append(getattr(error, "stdout", None), getattr(error, "stderr", None), {"type": "timeout"})
        except subprocess.CalledProcessError as error:
            self.add(error)
        except ToolError as error:
            if not self.output:
                raise
            # Raised on, it would declare that nothing had changed, and the earlier commands have run.
            self._append(None, str(error), {"type": "exit", "exit_code": 1})

    def _append(
        self, stdout: str | bytes | None, stderr: str | bytes | None, outcome: dict[str, Any]
    ) -> None:
        streams = {"stdout": _as_text(stdout)[: self._longest], "stderr": _as_text(stderr)[: self._longest]}
        self.output.append({**streams, "outcome": outcome})


_Commands = Annotated[list[str], pydantic.Field(min_length=1)]
_Amount = pydantic.NonNegativeInt | None
_SHELL = (
    "Runs shell commands, in order. The result's `output` has {stdout, stderr, outcome} for each, "
    'where outcome is {type: "exit", exit_code} or {type: "timeout"}.'
)


class ShellTool(BuiltInTool):
    kind = "shell"

    def _function(self) -> Callable[..., Any]:
        executor = self.handler
        if not callable(executor):
            raise ConfigError(
                "shell_tool needs an executor: a function that takes one command and returns its output. "
                "There is no default, so that no model's command runs here unless you arrange it."
            )

        def shell(commands: _Commands, timeout_ms: _Amount = None, max_output_length: _Amount = None) -> Any:
            transcript = _Transcript(max_output_length)
            with transcript.until_a_failure():
                for command in commands:
                    transcript.add(executor(command))
            return {"output": transcript.output}

        async def ashell(
            commands: _Commands, timeout_ms: _Amount = None, max_output_length: _Amount = None
        ) -> Any:
            transcript = _Transcript(max_output_length)
            with transcript.until_a_failure():
                for command in commands:
                    transcript.add(await executor(command))
            return {"output": transcript.output}

        chosen = ashell if _is_async(executor) else shell
        chosen.__name__, chosen.__doc__ = "shell", _SHELL
        return chosen


def shell_tool(executor: Callable[[str], Any], **options: Unpack[ToolOptions]) -> Tool:
    """The API's shell tool, carried out by `executor`. It counts as a write.

    Args:
        executor: `f(command)`, plain or async, called for each command in turn. It returns a string, a
            `subprocess.CompletedProcess`, or a dict of `stdout`, `stderr` and `exit_code`.
        options: Those of `ptc.tool`, such as `allowed_callers` and `needs_approval`.
    """
    return ShellTool(executor, **options)


_Change = Literal["create_file", "update_file", "delete_file"]
_CHANGES = ("create_file", "update_file", "delete_file")


@dataclasses.dataclass(frozen=True, slots=True)
class Operation:
    """What an editor is asked to do. `diff` is None for a deletion."""

    type: _Change
    path: str
    diff: str | None = None


class _Patched(pydantic.BaseModel, from_attributes=True):
    status: Literal["completed", "failed"] | None
    output: str | None = None


class _PatchResults(Results):
    def _to_json(self, value: Any) -> bytes:
        try:
            done = _Patched.model_validate(
                {"status": None, "output": value} if isinstance(value, str | None) else value
            )
        except pydantic.ValidationError:
            raise InvalidResult(
                f"an editor must return a string, None, or a dict of status and output, not {value!r:.80}"
            ) from None
        if done.status == "failed":
            raise ToolError(done.output or "The patch failed.")
        return encode({"status": "completed", "output": done.output or ""})


class ApplyPatchTool(BuiltInTool):
    kind = "apply_patch"

    def _function(self) -> Callable[..., Any]:
        editor = self.handler
        methods = {change: getattr(editor, change, editor) for change in _CHANGES}
        if not all(map(callable, methods.values())):
            raise ConfigError(
                "apply_patch_tool needs an editor: a function of the operation, or an object with the "
                "methods create_file, update_file and delete_file."
            )

        def apply_patch(type: _Change, path: str, diff: str | None = None) -> Any:
            """Creates, updates or deletes one file.

            Args:
                diff: To create, the file's lines, each after a +. To update, hunks that each start with an
                    @@ line, then lines that start with a space (context), - or +.
            """
            if diff is None and type != "delete_file":
                raise ToolError(f"Bad arguments: {type} needs a diff.")
            return methods[type](Operation(type, path, diff))

        return apply_patch

    def _read_results(self, name: str) -> Results:
        return _PatchResults()


def apply_patch_tool(editor: Any, **options: Unpack[ToolOptions]) -> Tool:
    """The API's apply_patch tool, carried out by `editor`. It counts as a write.

    Args:
        editor: `f(operation)`, or an object with such methods `create_file`, `update_file` and
            `delete_file`; plain or async. An operation has a `type`, a `path` and a `diff`. The editor
            returns a message or None, and raises `ptc.ToolError` if the patch does not apply.
        options: Those of `ptc.tool`, such as `allowed_callers` and `needs_approval`.
    """
    return ApplyPatchTool(editor, **options)
