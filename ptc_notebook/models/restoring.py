"""Make a model again from what a saved run keeps of it."""

from __future__ import annotations

from ptc_notebook.models.base import OWN_PROVIDER, Model
from ptc_notebook.models.openai_model import OpenAIModel
from ptc_notebook.models.provider_model import ProviderModel
from ptc_notebook.record.errors import ConfigError
from ptc_notebook.record.setup import ModelInfo


def model_from_info(info: ModelInfo) -> Model:
    """Return the model that `info` describes, or raise `ConfigError` if its name is not enough."""
    if not info.name_is_enough:
        what = "A script" if info.scripted else f"The address, key or client of {info.name}"
        what = f"The code of {info.name}" if info.provider == OWN_PROVIDER else what
        raise ConfigError(
            f"{what} is not saved with a run. Pass the model again, in model=.", code="model-not-saved"
        )
    if info.provider is None:
        return OpenAIModel(info.name, api=info.api, programs=info.programs)
    return ProviderModel(f"{info.provider}:{info.name}", programs=info.programs)
