"""Add to a set-up the digests of what it cannot hold: its tools' source, its approver and its model's code.

They number versions and name edits. Whether a kept trial still stands is for its check to say.
"""

from __future__ import annotations

import dataclasses
from collections.abc import Mapping
from typing import Any

from ptc_notebook.models.quirks import is_openai
from ptc_notebook.models.scripted import ScriptedModel
from ptc_notebook.studies.versions.spec import ArmSpec, digest
from ptc_notebook.studies.versions.tool_source import digest_of, source_of

_GUARDS = ("tool_input_guardrails", "tool_output_guardrails", "failure_error_function")


def with_code(arm: ArmSpec, options: Mapping[str, Any], *, with_address: bool) -> ArmSpec:
    """Complete a set-up from the options of `run`, whose model is a `Model` and whose tools are `Tool`s."""
    tools = {tool.spec.full_name: tool for tool in options["tools"]}
    sources = {name: source_of(tool) for name, tool in tools.items()}
    return dataclasses.replace(
        arm,
        sources={name: source.own for name, source in sources.items()},
        cells={name: source.with_cell for name, source in sources.items() if source.with_cell != source.own},
        digests=digests_of(options, with_address=with_address),
        guards={name: own for name, t in tools.items() if (own := [g for g in _GUARDS if t.options.get(g)])},
        timeouts={name: seconds for name, t in tools.items() if (seconds := t.options.get("timeout"))},
        streams=getattr(options["model"], "_stream", True),
        at_openai=is_openai(options["model"].address),
    )


def digests_of(options: Mapping[str, Any], *, with_address: bool) -> dict[str, str]:
    model, found = options["model"], {}
    if with_address and model.address:
        found["server address"] = digest(model.address)
    if isinstance(model, ScriptedModel):
        found["script"] = digest_of(model._turns)
    elif not type(model).__module__.startswith("ptc_notebook."):
        found["model source"] = digest_of(model)
    if options.get("approver"):
        found["approver"] = digest_of(options["approver"])
    return found
