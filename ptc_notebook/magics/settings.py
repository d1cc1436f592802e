"""The defaults that `%config PTC` sets."""

from __future__ import annotations

import dataclasses
import time
from typing import Any

from traitlets import Any as AnyTrait
from traitlets import Bool, Enum, TraitError, validate
from traitlets.config import Config, Configurable

from ptc_notebook.record.errors import did_you_mean
from ptc_notebook.record.limits import Limits

ROUTES = ("local", "hosted", "direct")


class PTC(Configurable):
    """The defaults for the magics of ptc_notebook."""

    model = AnyTrait(
        None, allow_none=True, help='A model\'s name, such as "gpt-5.6", or a model object.'
    ).tag(config=True)
    route: Any = Enum(ROUTES, "local", help="Where programs run; `direct` has none.").tag(config=True)
    limits = AnyTrait(Limits(), help="A ptc.Limits, or a dict of its fields.").tag(config=True)
    view = Enum(("static", "inspector"), "static", help="How a finished run is shown.").tag(config=True)
    keep = Bool(True, help="Whether the magics keep their runs in the store.").tag(config=True)

    def __init__(self, **options: Any) -> None:
        super().__init__(**options)
        self.set_at: dict[str, float] = {}
        """When `%config` last set each default, in seconds since the epoch."""

    def update_config(self, config: Config) -> None:
        """Take what `%config` set. Traitlets would deep-copy each value, which fails on a model's client."""
        known = self.class_trait_names(config=True)
        for name, value in config.get("PTC", {}).items():
            if name not in known:
                raise TraitError(f"PTC has {', '.join(known)}, and no `{name}`.{did_you_mean(name, known)}")
            setattr(self, name, value)
            self.set_at[name] = time.time()

    @validate("limits")
    def _as_limits(self, proposal: Any) -> Limits:
        value = proposal.value
        if not isinstance(value, Limits | dict | None):
            raise TraitError(f"PTC.limits must be a ptc.Limits or a dict of its fields, not {value!r:.100}.")
        if isinstance(value, Limits):
            return value
        known = [field.name for field in dataclasses.fields(Limits)]
        for name in (value or {}).keys() - known:
            raise TraitError(f"ptc.Limits has no `{name}`.{did_you_mean(str(name), known)}")
        return Limits(**value or {})
