"""A case is a prompt, with the answer and the evidence that are required of every arm."""

from __future__ import annotations

import dataclasses
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from ptc_notebook.api.handle import Run
from ptc_notebook.models.messages import read_prompt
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

Texts = str | float | Iterable[str | float]
Expected = Expectation | float | Iterable[Expectation | float]


class Case:
    """A case is one piece of work that every arm is given.

    Args:
        prompt: The question, sent as it is; or a list of messages, as `ptc.run` takes.
        expect: Text that the answer must contain as whole tokens, an `re.Pattern`, a `ptc.Number`, a
            `ptc.Judge`, or a function of the run that returns a bool or `(bool, reason)`. With a list of
            these, the answer must satisfy them all.
        evidence: Texts that must reach the model, in a tool's result or a program's output.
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
        faults: Faults | None = None,
        name: str | None = None,
        group: str | None = None,
    ) -> None:
        self.prompt = _prompt_from(prompt)
        self.expect = expect_from(expect)
        self.evidence = tuple(text_from(text, "evidence") for text in listed(evidence))
        self.faults = faults_from(faults)
        self.name = None if name is None else text_from(name, "name")
        self.group = None if group is None else text_from(group, "group")

    @classmethod
    def from_run(cls, run: Run, expect: Expected | None = None) -> Case:
        """This makes a case of a run's prompt, so that a logged question can be asked again.

        Args:
            run: A run, made here or imported. If it continues a conversation, the prompt is its messages.
            expect: What a right answer holds, as for `Case`. The run's own answer is not taken to be right.
        """
        if not isinstance(run, Run):
            raise ConfigError(
                f"Case.from_run takes one run, not {run!r:.80}. Open a saved one with ptc.load."
            )
        if not (prompt := prompt_of(run.record)):
            raise ConfigError(
                "This run has no prompt to make a case of. Write one: ptc.Case(prompt, expect)."
            )
        return cls(prompt, expect)

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Case) and vars(self) == vars(other)

    def __hash__(self) -> int:
        return hash(prompt_text(self.prompt))

    def __repr__(self) -> str:
        given = [f"{name}={value!r}" for name, value in vars(self).items() if value and name != "prompt"]
        return f"Case({', '.join([repr(self.prompt), *given])})"


@dataclass(frozen=True, kw_only=True)
class CaseSpec:
    """This is a case as a study keeps it: plain data, with no code."""

    name: str
    group: str | None = None
    prompt: Prompt
    expect: Saved = ()
    evidence: tuple[str, ...] = ()
    faults: tuple[dict[str, Any], ...] = ()

    @property
    def text(self) -> str:
        """This is the prompt as one text."""
        return prompt_text(self.prompt)

    @property
    def expected(self) -> str:
        """This says in words what a right answer has."""
        return describe(self.expect)


def describe_case(case: Case, number: int) -> CaseSpec:
    return CaseSpec(
        name=case.name or f"case {number}",
        group=case.group,
        prompt=case.prompt,
        expect=saved_form(case.expect),
        evidence=case.evidence,
        faults=tuple(map(dataclasses.asdict, case.faults)),
    )


def case_from(spec: CaseSpec) -> Case:
    """This makes a saved case again. If a function or a judge graded it, it comes back with no `expect`."""
    faults = [Fault(**fault) for fault in spec.faults]
    return Case(
        spec.prompt, from_saved(spec.expect), spec.evidence, faults=faults, name=spec.name, group=spec.group
    )


def _prompt_from(given: object) -> Prompt:
    if isinstance(given, str) and given.strip():
        return valid_unicode(given)
    messages: Any = listed(given)  # A frame that was read from Parquet holds an array.
    if not messages or not all(isinstance(message, Mapping) for message in messages):
        raise ConfigError(
            "A case needs a prompt: the question that each arm is asked, or a list of messages such as "
            f'[{{"role": "user", "content": "..."}}]; not {given!r:.80}.'
        )
    read_prompt(messages)  # A bad message is refused now, and not once the cases before it are paid for.
    checked: list[dict[str, Any]] = valid_json(messages)
    return checked
