"""Turn a kept set-up back into the options of `run`."""

from __future__ import annotations

import copy
import os
from collections.abc import Mapping
from typing import Any, NoReturn

from ptc_notebook.api.checks import split_settings
from ptc_notebook.engine.output_type import OutputType
from ptc_notebook.models.base import OWN_PROVIDER, Model
from ptc_notebook.models.openai_model import OpenAIModel
from ptc_notebook.models.provider_model import ProviderModel
from ptc_notebook.record.errors import ConfigError
from ptc_notebook.record.limits import Limits
from ptc_notebook.studies.versions.applying import applied
from ptc_notebook.studies.versions.code_digests import digests_of
from ptc_notebook.studies.versions.spec import MODEL_OPTIONS, ArmSpec


def kept_options(arm: ArmSpec) -> dict[str, Any]:
    """Return the options of `run` that a set-up holds whole: all but its tools, model and approver."""
    options = {name: v for name, v in arm.options.items() if "." not in name and name not in MODEL_OPTIONS}
    options = copy.deepcopy(options | {"route": arm.route, "settings": arm.group("settings")})
    if "output_type" in options:
        options["output_type"] = OutputType(options["output_type"])
    return options | {"limits": Limits(**arm.group("limits"))}


def model_by_name(arm: ArmSpec) -> Model | None:
    """Rebuild a set-up's model, unless it needs code, or its name would lead to another server."""
    provider, programs = arm.options.get("provider"), arm.options.get("programs", "tool")
    is_addressed = os.environ.get(f"{provider or 'openai'}_BASE_URL".upper())
    if arm.scripted or provider == OWN_PROVIDER or (arm.own_endpoint and not is_addressed):
        return None
    if provider:
        return ProviderModel(f"{provider}:{arm.model}", programs=programs, stream=arm.streams)
    api = arm.options.get("api", "responses")
    return OpenAIModel(arm.model, api=api, programs=programs, stream=arm.streams)


def restore(spec: ArmSpec, today: Mapping[str, Any]) -> dict[str, Any]:
    """Return the options with which a baseline runs as it did, over the functions of `today`'s options.

    Raises:
        ConfigError: If a tool is gone or differs, or if the model or the approver cannot be rebuilt.
    """
    options = kept_options(spec)
    options |= {
        "tools": applied(spec, today.get("tools"), exactly=True),
        "model": _model(spec, today["model"]),
    }
    if options["model"].address == today["model"].address:  # No credential goes to another server.
        options["settings"] = _with_credentials(options["settings"], today.get("settings"))
    answer = today.get("output_type")
    if answer is not None and OutputType.of(answer).schema == spec.options.get("output_type"):
        options["output_type"] = answer  # Its validators then run too.
    if "approver" in spec.digests:
        if digests_of(today, with_address=False).get("approver") != spec.digests["approver"]:
            _refuse(spec, "approver", "it has been edited or removed")
        options["approver"] = today["approver"]
    return options


def _with_credentials(settings: dict[str, Any], today: Mapping[str, Any] | None) -> dict[str, Any]:
    """Add what no set-up keeps: today's headers and timeout, and the credentials among its settings."""
    recorded, sent = split_settings(today)
    for name, value in sent.items():
        if name not in recorded or recorded[name] == settings.get(name):
            settings[name] = value
        elif isinstance(value, dict) and isinstance(settings.get(name), dict):
            settings[name] |= {key: part for key, part in value.items() if key not in recorded[name]}
    return settings


def _model(arm: ArmSpec, today: Model) -> Model:
    then, info = arm.as_setup().model, today.info
    assert then is not None
    model: Model | None
    if (then.provider, then.api, then.scripted) == (info.provider, info.api, info.scripted):
        is_same = (then.name, then.programs) == (info.name, info.programs)
        model = today if is_same else today.renamed(then.name, programs=then.programs)
    elif (model := model_by_name(arm)) is None:
        _refuse(arm, "model", f"{arm.model} had its own code or server")
    digests = digests_of({"model": model}, with_address="server address" in arm.digests)
    for part in "server address", "script", "model source":
        if digests.get(part) != arm.digests.get(part):
            _refuse(arm, "model", f"its {part.removeprefix('model ')} has changed")
    return model


def _refuse(arm: ArmSpec, what: str, why: str) -> NoReturn:
    raise ConfigError(f"The {what} of {arm.name} cannot be rebuilt: {why}.", code=f"{what}-not-rebuildable")
