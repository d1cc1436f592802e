"""Wrap the user's shell executor or patch editor as a function with the API's arguments and results."""

from __future__ import annotations

import contextlib
import dataclasses
import subprocess
from collections.abc import Callable, Iterator
from typing import Annotated, Any, Literal, get_args

import pydantic

from ...record.errors import ConfigError, ToolError
from ...record.text import valid_unicode
from ..arguments import is_async
from ..encoding import InvalidResult, encode
from ..results import Results


def _as_text(stream: str | bytes | None) -> str:
    return stream.decode(errors="replace") if isinstance(stream, bytes) else valid_unicode(stream or "")


class _CommandResult(pydantic.BaseModel, from_attributes=True):
    """A reading of a `subprocess.CompletedProcess`, or a dict like one."""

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
            ran = _CommandResult.model_validate(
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


def shell_function(executor: Callable[[str], Any]) -> Callable[..., Any]:
    if not callable(executor):
        raise ConfigError(
            "shell_tool needs an executor: a function that takes one command and returns its output. "
            "There is no default, so that no model's command runs here unless you arrange it.",
            code="bad-handler",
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

    chosen = ashell if is_async(executor) else shell
    chosen.__name__, chosen.__doc__ = "shell", _SHELL
    return chosen


_Change = Literal["create_file", "update_file", "delete_file"]


@dataclasses.dataclass(frozen=True, slots=True)
class Operation:
    """What an editor is asked to do. `diff` is None for a deletion."""

    type: _Change
    path: str
    diff: str | None = None


class _EditorResult(pydantic.BaseModel, from_attributes=True):
    status: Literal["completed", "failed"] | None
    output: str | None = None


class PatchResults(Results):
    def to_json(self, value: Any) -> bytes:
        try:
            done = _EditorResult.model_validate(
                {"status": None, "output": value} if isinstance(value, str | None) else value
            )
        except pydantic.ValidationError:
            raise InvalidResult(
                f"an editor must return a string, None, or a dict of status and output, not {value!r:.80}"
            ) from None
        if done.status == "failed":
            raise ToolError(done.output or "The patch failed.")
        return encode({"status": "completed", "output": done.output or ""})


def patch_function(editor: Any) -> Callable[..., Any]:
    methods = {change: getattr(editor, change, editor) for change in get_args(_Change)}
    if not all(map(callable, methods.values())):
        raise ConfigError(
            "apply_patch_tool needs an editor: a function of the operation, or an object with the "
            "methods create_file, update_file and delete_file.",
            code="bad-handler",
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
