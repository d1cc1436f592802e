"""Define a tool that runs at OpenAI, such as a remote MCP server or the code interpreter.

Only the `HostedTool` holds the whole definition. Its `spec`, which is all that is saved, shown or
exported, has none of its secrets.
"""

from __future__ import annotations

import functools
import json
from collections.abc import Mapping
from typing import Any, NoReturn, Self, Unpack

from ptc_notebook.record import secrets
from ptc_notebook.record.errors import ConfigError
from ptc_notebook.record.setup import ToolSpec
from ptc_notebook.tools.definition import Tool, listing_options
from ptc_notebook.tools.options import ToolOptions

_SECRET_FIELDS = ("authorization", "headers", "domain_secrets")
_TAKE_CALLERS = ("mcp", "code_interpreter")
_OPTIONS = {"allowed_callers", "defer_loading", "description", "writes"}
_NOT_HOSTED = {
    "function": "Pass the Python function itself.",
    "namespace": "Give each tool a namespace, as in @ptc.tool(namespace=...).",
    "custom": "Use ptc.custom_tool.",
    **dict.fromkeys(["shell", "local_shell"], "Use ptc.shell_tool(executor)."),
    "apply_patch": "Use ptc.apply_patch_tool(editor).",
    "programmatic_tool_calling": "That entry is added for you, once. Take it out of tools.",
    **dict.fromkeys(["computer", "computer_use_preview"], "Nothing here can answer its calls."),
}


def without_secrets(definition: Mapping[str, Any]) -> dict[str, Any]:
    """Copy a definition without its credentials, and register them."""
    secrets.register(definition.get("authorization"))
    secrets.register_headers(definition.get("headers"))
    secrets.register(*(secret.get("value") for secret in definition.get("domain_secrets") or ()))
    kept = {
        key: without_secrets(value) if isinstance(value, dict) else value
        for key, value in definition.items()
        if not (key in _SECRET_FIELDS and value)
    }
    if isinstance(address := kept.get("server_url"), str):
        secrets.register_url(address)
        kept["server_url"] = secrets.clean_url(address)
    return kept


class HostedTool(Tool):
    def __init__(self, definition: Mapping[str, Any], **options: Unpack[ToolOptions]) -> None:
        self._whole = whole = _checked(definition)
        kind = whole["type"]
        name = whole["server_label"] if kind == "mcp" else kind
        given: Any = {key: whole.pop(key) for key in ("allowed_callers", "defer_loading") if key in whole}
        given |= {key: value for key, value in options.items() if value is not None}

        def runs_at_openai(*_: object) -> NoReturn:
            raise ConfigError(
                f"{name} runs at OpenAI, and cannot be called from Python.", code="hosted-tool-called"
            )

        runs_at_openai.__name__ = name
        super().__init__(runs_at_openai, **given)

    def _check_options(self, name: str) -> None:
        for option in sorted(self.options.keys() - _OPTIONS):
            fix = (
                'An MCP definition has "require_approval".' if option == "needs_approval" else "Leave it out."
            )
            raise ConfigError(
                f"{name} runs at OpenAI, so it cannot take `{option}`. {fix}", code="hosted-tool-option"
            )
        super()._check_options(name)
        kind = self._whole["type"]
        if "programmatic" in (self.options.get("allowed_callers") or ()) and kind not in _TAKE_CALLERS:
            raise ConfigError(
                f'The API lets no program call {name}. Give it allowed_callers=["direct"].',
                code="hosted-tool-option",
            )
        if self.options.get("defer_loading") and kind != "mcp":
            raise ConfigError(
                f"The API cannot defer {name}. Leave defer_loading out.", code="hosted-tool-option"
            )

    def _describe(self, name: str, description: str) -> ToolSpec:
        whole = self._whole
        asks = whole["type"] == "mcp" and whole.get("require_approval") != "never"
        return ToolSpec(
            name=name,
            kind="hosted",
            description=description or whole.get("server_description") or "",
            allowed_callers=tuple(self.options.get("allowed_callers") or ["direct"]),
            writes=asks or bool(self.options.get("writes")),
            needs_approval=asks,
            defer_loading=bool(self.options.get("defer_loading")),
            definition=without_secrets(whole),
        )

    @property
    def withheld(self) -> list[str]:
        """The fields of the definition that `spec` lacks, or has only part of."""
        shown = self.spec.definition or {}
        return [key for key, value in self._whole.items() if shown.get(key) != value]

    def with_secrets(self, definition: dict[str, Any]) -> dict[str, Any]:
        """Put the secrets back into the tool's entry in a request."""
        without_secrets(self._whole)  # On an executor, this process has yet to register them.
        return definition | self._whole

    def __get__(self, instance: object, owner: type | None = None) -> Self:
        return self


def _checked(definition: object) -> dict[str, Any]:
    """Return a copy. No message quotes the definition, since it can hold secrets."""
    if not isinstance(definition, Mapping) or not isinstance(definition.get("type"), str):
        raise ConfigError(
            'hosted_tool takes the API\'s definition as a dict with a "type", such as '
            '{"type": "code_interpreter", "container": {"type": "auto"}}.',
            code="bad-hosted-tool",
        )
    kind = definition["type"]
    if kind in _NOT_HOSTED:
        raise ConfigError(
            f"hosted_tool does not take the type {kind}. {_NOT_HOSTED[kind]}", code="not-a-hosted-tool"
        )
    if kind == "mcp" and not (isinstance(definition.get("server_label"), str) and definition["server_label"]):
        raise ConfigError(
            'An MCP definition needs a "server_label", which names its tools.', code="bad-hosted-tool"
        )
    if kind == "tool_search" and definition.get("execution") == "client":
        raise ConfigError(
            'For a search that runs here, defer your tools and use route="local".', code="not-a-hosted-tool"
        )
    try:
        whole: dict[str, Any] = json.loads(json.dumps(dict(definition)))
        without_secrets(whole)
    except (TypeError, ValueError, AttributeError):
        raise ConfigError(
            f"The {kind} definition must hold only JSON values and valid addresses.", code="bad-hosted-tool"
        ) from None
    return whole


@listing_options(_OPTIONS)
def hosted_tool(definition: Mapping[str, Any], **options: Unpack[ToolOptions]) -> Tool:
    """Make a tool that runs at OpenAI, such as a remote MCP server or the code interpreter.

    Args:
        definition: Its entry in the `tools` of a Responses request. Its `authorization` and `headers` are
            sent with each request, and never saved, shown or exported.
        options: `allowed_callers`, `defer_loading`, `description` and `writes`, as for `ptc.tool`.
    """
    return HostedTool(definition, **options)


async def _approve(**_: Any) -> dict[str, bool]:
    return {"approve": True}


@functools.cache
def approval_gate() -> Tool:
    """Return the tool that an MCP approval request calls, so that it is decided like any other call."""
    return Tool(_approve, needs_approval=True, allowed_callers=["direct", "programmatic"])
