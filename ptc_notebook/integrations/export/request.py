"""Write the first request of a version or a run, less its prompt, in the form of the API that it used."""

from __future__ import annotations

import dataclasses
import json
from typing import Any

from ptc_notebook.engine.requests import opening_request
from ptc_notebook.integrations.export.job import ExportJob
from ptc_notebook.models.base import OWN_PROVIDER, Model
from ptc_notebook.models.openai_model import OpenAIModel
from ptc_notebook.models.provider_model import ProviderModel
from ptc_notebook.record.errors import ConfigError
from ptc_notebook.record.setup import ModelInfo

_PROMPT = "ptc-export-prompt-7f3a"
_CONVERSATIONS = ("input", "messages", "contents")
# The body depends on whether the server is OpenAI's. No request goes to either address.
_ADDRESSES = {True: "https://api.openai.com/v1", False: "http://localhost/v1"}


def first_request(job: ExportJob) -> str:
    if job.setup is None or job.setup.model is None or job.setup.mode != "run":
        raise ConfigError(
            "A request is made from a version, or from a run that asked a model. "
            'For the definitions of tools alone, use the format "json".',
            code="needs-version",
        )
    model = _model(job, job.setup.model)
    setup = dataclasses.replace(job.setup, prompt=_PROMPT, messages=(), history=(), previous_response_id=None)
    body: dict[str, Any] = model.request_body(opening_request(setup))
    for field in body.keys() & _CONVERSATIONS:
        body[field] = [message for message in body[field] if _PROMPT not in json.dumps(message)]
    job.note_withheld()
    return json.dumps(job.secrets.hide_in(body), indent=2, ensure_ascii=False) + "\n"


def _model(job: ExportJob, info: ModelInfo) -> Model:
    """Build a model that writes the same body, and needs no key."""
    if info.provider == OWN_PROVIDER:
        raise ConfigError(
            f'{info.name} is a model of your own, so its request is not known. Use the format "json".',
            code="no-request-body",
        )
    if info.scripted:
        job.notes.append(
            "The model was scripted, so this is a request for the Responses API. Name a model in it."
        )
    elif job.run and job.run.context.model:
        return job.run.context.model
    arm = job.version and job.version.setup
    stream, at_openai = (arm.streams, arm.at_openai) if arm else (True, not info.own_endpoint)
    if info.provider:
        return ProviderModel(f"{info.provider}:{info.name}", programs=info.programs, stream=stream)
    address = _ADDRESSES[at_openai]
    return OpenAIModel(info.name, api=info.api, programs=info.programs, base_url=address, stream=stream)
