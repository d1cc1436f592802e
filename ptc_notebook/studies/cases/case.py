"""Define a case: a prompt, with the answer and the evidence that are required of every arm."""

from __future__ import annotations

import dataclasses
import datetime
import json
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from ptc_notebook.api.handle import Run
from ptc_notebook.api.user import User, describe_user, user_from
from ptc_notebook.engine.users import UserOption
from ptc_notebook.models.messages import read_prompt
from ptc_notebook.models.scripted import ScriptedModel
from ptc_notebook.record.errors import ConfigError
from ptc_notebook.record.text import valid_json, valid_unicode
from ptc_notebook.studies.cases.faults import Fault, Faults, faults_from
from ptc_notebook.studies.grading.expectations import (
    Expectation,
    Saved,
    describe,
    expect_from,
    from_saved,
    listed,
    saved_form,
    text_from,
)
from ptc_notebook.studies.grading.prompts import Prompt, prompt_of, prompt_text
from ptc_notebook.studies.versions.tool_source import digest_of

Texts = str | float | Iterable[str | float]
Expected = Expectation | float | datetime.date | Iterable[Expectation | float | datetime.date]


class Case:
    """One piece of work that every arm is given.

    Args:
        prompt: The question, sent as it is; or a list of messages, as `ptc.run` takes.
        expect: Text or a date that the answer must state, an `re.Pattern`, a `ptc.Number`, a `ptc.AnyOf`, a
            `ptc.Judge`, or a function of the run that returns a bool or `(bool, reason)`. With a list of
            these, the answer must satisfy them all.
        evidence: Texts that must reach the model, in a tool's result or a program's output.
        user: Who answers when the model speaks: a list of lines, a function of the messages, or a `ptc.User`.
        data: JSON for `setup=` and graders. The model never sees it.
        faults: `ptc.Fault` objects, or `{"tool": "error" | "incomplete" | "delay"}`.
        name: What the report calls it; by default its number.
        group: A kind of work. The report sums up each group, to show where an arm pays.
    """

    def __init__(
        self,
        prompt: str | Sequence[Mapping[str, Any]],
        expect: Expected | None = None,
        evidence: Texts | None = None,
        *,
        user: UserOption | None = None,
        data: Any = None,
        faults: Faults | None = None,
        name: str | None = None,
        group: str | None = None,
    ) -> None:
        self.prompt = _prompt_from(prompt)
        self.expect = expect_from(expect)
        self.evidence = tuple(text_from(text, "evidence") for text in listed(evidence))
        self.user = user_from(user)
        self.data = _data_from(data)
        self.faults = faults_from(faults)
        self.name = None if name is None else text_from(name, "name")
        self.group = None if group is None else text_from(group, "group")

    @classmethod
    def from_run(cls, run: Run, expect: Expected | None = None) -> Case:
        """Make a case of a run's prompt, so that a logged question can be asked again.

        Args:
            run: A run, made here or imported. The later turns of its user become the case's `user`. If it
                continues another run, the prompt is their messages.
            expect: What a right answer holds, as for `Case`. The run's own answer is not taken to be right.
        """
        if not isinstance(run, Run):
            raise ConfigError(
                f"Case.from_run takes one run, not {run!r:.80}. Open a saved one with ptc.load.",
                code="not-a-run",
            )
        if not (prompt := prompt_of(run.record)):
            raise ConfigError(
                "This run has no prompt to make a case of. Write one: ptc.Case(prompt, expect).",
                code="no-prompt",
            )
        lines = [turn.text for turn in run.record.user_turns if turn.text.strip()]
        return cls(prompt, expect, user=lines)

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Case) and vars(self) == vars(other)

    def __hash__(self) -> int:
        return hash(prompt_text(self.prompt))

    def __repr__(self) -> str:
        fields = {name: value for name, value in vars(self).items() if value not in (None, ())}
        given = [f"{name}={value!r}" for name, value in fields.items() if name != "prompt"]
        return f"Case({', '.join([repr(self.prompt), *given])})"


@dataclass(frozen=True, kw_only=True)
class CaseSpec:
    """A case as a study keeps it: plain data, with no code."""

    name: str
    group: str | None = None
    prompt: Prompt
    expect: Saved = ()
    evidence: tuple[str, ...] = ()
    faults: tuple[dict[str, Any], ...] = ()
    user: Any = None
    """The user's lines as a list, or an object that describes a function or a `ptc.User`."""
    data: Any = None

    @property
    def text(self) -> str:
        """The prompt as one text."""
        return prompt_text(self.prompt)

    @property
    def title(self) -> str:
        """The prompt, and what its user goes on to say, since many conversations open alike."""
        later = [self.user.get("instructions")] if isinstance(self.user, dict) else self.user or []
        return " › ".join([self.text, *filter(None, later)])

    @property
    def expected(self) -> str:
        """What a right answer has, in words."""
        return describe(self.expect)

    @property
    def identity(self) -> list[Any]:
        """All that decides how a trial runs. Absent parts are left out, so older keys still match."""
        parts = {name: v for name, v in (("user", self.user), ("data", self.data)) if v is not None}
        return [self.prompt, self.faults, *([parts] if parts else [])]


def describe_case(case: Case, number: int) -> CaseSpec:
    return CaseSpec(
        name=case.name or f"case {number}",
        group=case.group,
        prompt=case.prompt,
        expect=saved_form(case.expect),
        evidence=case.evidence,
        faults=tuple(map(dataclasses.asdict, case.faults)),
        user=_describe_user(case.user),
        data=_data_from(case.data),
    )


def case_from(spec: CaseSpec) -> Case:
    """Rebuild a saved case. An `expect` or a `user` that needs code or a model is left out."""
    return Case(
        spec.prompt,
        from_saved(spec.expect),
        spec.evidence,
        user=spec.user if isinstance(spec.user, list) else None,
        data=spec.data,
        faults=[Fault(**fault) for fault in spec.faults],
        name=spec.name,
        group=spec.group,
    )


def _describe_user(user: Any) -> Any:
    if isinstance(user, User) and isinstance(user.model, ScriptedModel):
        return describe_user(user) | {"script": digest_of(user.model._turns)}
    return {"function": digest_of(user)} if callable(user) else describe_user(user)


def _data_from(given: object) -> Any:
    if given is None:
        return None
    try:
        # A frame's cells hold NumPy's numbers and arrays.
        text = json.dumps(given, ensure_ascii=False, allow_nan=False, default=lambda part: part.tolist())
    except (AttributeError, TypeError, ValueError):
        raise ConfigError(
            f'A case\'s data must be JSON, such as {{"task": 47}}; not {given!r:.80}. '
            "Give an id here, and build the object in setup=.",
            code="bad-case-data",
        ) from None
    return json.loads(valid_unicode(text))


def _prompt_from(given: object) -> Prompt:
    if isinstance(given, str) and given.strip():
        return valid_unicode(given)
    messages: Any = listed(given)
    if not messages or not all(isinstance(message, Mapping) for message in messages):
        raise ConfigError(
            "A case needs a prompt: the question that each arm is asked, or a list of messages such as "
            f'[{{"role": "user", "content": "..."}}]; not {given!r:.80}.',
            code="no-prompt",
        )
    read_prompt(messages)  # A bad message is refused now, and not once the cases before it are paid for.
    checked: list[dict[str, Any]] = valid_json(messages)
    return checked
