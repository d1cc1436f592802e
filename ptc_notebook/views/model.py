"""The view model: a run as plain JSON, from which its text, its HTML and the explorer are all drawn.

Every string in it is text, never markup. `frontend/generate.py` writes these types as TypeScript.
"""

from __future__ import annotations

from typing import NotRequired, TypedDict


class Element(TypedDict):
    """An element of parsed Markdown."""

    tag: str
    attributes: dict[str, str]
    children: list[str | Element]


class Call(TypedDict):
    """The row of one call. Unless it is `whole`, its arguments, result, prints and detail are cut short."""

    number: int
    tool: str
    brief: str
    label: str
    line: int | None
    state: str
    notable: bool
    colour: str
    outcome: str
    played: bool
    started: float | None
    seconds: float | None
    approved: bool | None
    arguments: str
    result: str | None
    printed: str
    detail: str
    whole: bool


class Site(TypedDict):
    """The calls that one line made of one tool. `states` counts those that are not simply ok."""

    line: int | None
    tool: str
    colour: str
    calls: int
    states: dict[str, int]
    not_run: int


class Badge(TypedDict):
    """A count beside a line, with the tool or the state of the calls that it counts."""

    text: str
    colour: str
    tool: NotRequired[str]
    state: NotRequired[str]


class Line(TypedDict):
    """A line of code. Each of its `tokens` is a colour and a text."""

    number: int
    tokens: list[tuple[str | None, str]]
    badges: list[Badge]
    mark: str | None
    skipped_before: int


class Listing(TypedDict):
    lines: list[Line]
    skipped_after: int


class Fault(TypedDict):
    title: str
    message: str
    line: int | None


class Failure(Fault):
    kind: str


class Finding(Fault):
    code: str
    program: int | None


class Output(TypedDict):
    """What a program emitted. `text` is what the model was sent, if it was; `emitted`, if that differs."""

    aside: str
    label: str
    text: str
    bytes: int
    emitted: str | None
    emitted_bytes: int
    was_seen: bool
    images: list[str]
    images_left_out: int


class Program(Listing):
    """A program. `requests` is None unless it is hosted, and `error_is_told` if the view has it elsewhere."""

    index: int
    title: str
    aside: str
    status: str
    finished: bool
    requests: int | None
    error: Failure | None
    error_is_told: bool
    ended_run: bool
    output: Output | None


class TimeLine(TypedDict):
    """The time in which some calls ran."""

    begin: float
    length: float
    summary: str


class Step(TimeLine):
    """A program with its calls, or a stretch of direct calls. Only some of the `total` may have a row."""

    title: str
    program: Program | None
    direct: bool
    calls: list[Call]
    sites: list[Site]
    total: int
    done: int
    failed: int
    printed: int
    returned: int


class Activity(TypedDict):
    """A tool search, the work of a hosted tool, or a program or call of an earlier run."""

    name: str
    given: str
    result: str
    failed: bool


class Message(TypedDict):
    """What someone said, and what followed: positions among the run's `steps`, or an earlier run's `work`."""

    role: str
    text: str
    markdown: list[str | Element]
    earlier: bool
    is_answer: bool
    cut_off: bool
    steps: list[int]
    work: list[Activity]


class FailedCall(TypedDict):
    number: int
    label: str
    state: str
    why: str


class Trouble(TypedDict):
    """The calls that went wrong in the whole run, worst first. `writes` says that a write is among them."""

    title: str
    tone: str
    writes: bool
    calls: list[FailedCall]
    left_out: int


class Approval(TypedDict):
    """A held call. "Approve all" covers it if it is `in_all`. A doubtful one has its own `advice`."""

    id: str
    number: int
    tool: str
    label: str
    reason: str
    decision: str
    in_all: bool
    advice: str
    fields: list[tuple[str, str]]


class Advice(TypedDict):
    """The run's hints, as parts of sentences. `decide` is whole sentences, or empty."""

    inspect: str
    resume: str
    decide: str


class Variable(TypedDict):
    name: str
    line: int
    summary: str


class Parameter(TypedDict):
    name: str
    type: str
    description: str


class Tool(TypedDict):
    """What the editor completes. Each of `fields` is a path of keys in a result, with lists left out."""

    name: str
    description: str
    parameters: list[Parameter]
    fields: list[list[str]]


class Editing(TypedDict):
    code: list[str]
    tools: list[Tool]


class Deciding(TypedDict):
    """The view has buttons. `closed` says why they no longer apply."""

    closed: str | None


class Run(TypedDict):
    """A run. With more than one exchange it has a `conversation`, which holds its prompt and its answer.

    `user` says who played the user after the prompt.
    """

    id: str
    status: str
    outcome: str
    live: bool
    now: float
    runtime: str
    model: str
    totals: list[str]
    took: str | None
    prompt: str
    answer: list[str | Element]
    answer_text: str
    cut_off: bool
    conversation: list[Message]
    messages_left_out: int
    user: str
    error: Failure | None
    stopped: str | None
    trouble: Trouble | None
    findings: list[Finding]
    notes: list[str]
    hints: Advice
    approvals: list[Approval]
    activities: list[Activity]
    steps: list[Step]
    steps_left_out: int
    draft: Listing | None
    waiting: str | None
    silence: str | None
    variables: NotRequired[list[list[Variable]]]
    editing: NotRequired[Editing]
    deciding: NotRequired[Deciding]


class Replay(TypedDict):
    """A replay, against the recorded run.

    `changes` has the lines of each part that differs, led by `-`, `+` or a space. `lines` has the line that
    made each recorded call this time, by its number. `unused` numbers the edited results that went unasked.
    """

    run: Run
    changes: dict[str, list[str]]
    lines: dict[int, int | None]
    unused: list[int]
