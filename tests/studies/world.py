"""A warehouse whose data a test can change, and a loopback model that looks an item up and repeats it."""

import contextvars
import re

import ptc_notebook as ptc
from tests.studies.shop import asked, outputs, prompt
from tests.support.server import Reply, call, message, run_program

BOTH = ["direct", "programmatic"]


class World:
    """`units` is the data. The model answers with the units that it saw, unless `answer` says otherwise."""

    def __init__(self, server, size=12, **options):
        self.server, self.size, self.options = server, size, options
        self.units = {item: 1000 + item for item in range(1, size + 1)}
        self.program = "text((await tools.get_stock({item: ITEM})).units)"
        self.answer = lambda item, told, units: f"There are {units}."
        self.read = lambda item: {"units": self.units[item], "shelf": "top"}
        self.calls = []
        self.tools = [self.tool()]
        server.fallback = self.reply

    def reader(self):
        """The back end, held where no digest of a tool's source looks."""
        return contextvars.ContextVar("read", default=lambda item: self.calls.append(item) or self.read(item))

    def tool(self, name="get_stock", **options):
        read = self.reader()

        def get_stock(item: int) -> dict:
            """Units on hand."""
            return read.get()(item)

        return ptc.tool(get_stock, name=name, allowed_callers=BOTH, **options)

    def reply(self, body):
        (item, route), told = asked(body), body.get("instructions") or ""
        if not outputs(body):
            code = self.program.replace("ITEM", str(item))
            asking = run_program(code) if route == "local" else call("get_stock", {"item": item})
            return Reply([asking], (100 + len(told), 10))
        seen = re.search(r"(?:^|units\W+)(\d+)", outputs(body)[-1])
        return Reply([message(self.answer(item, told, seen[1] if seen else "no units"))], (100, 10))

    def cases(self, size=None):
        return [ptc.Case(prompt(item), str(1000 + item)) for item in range(1, (size or self.size) + 1)]

    def evaluate(self, instructions="Answer.", cases=None, **options):
        self.server.requests.clear()
        self.calls.clear()
        usual = {"tools": self.tools, "model": self.server.model(max_retries=0), "name": "stock"}
        report = ptc.evaluate(
            cases or self.cases(), instructions=instructions, **usual | self.options | options
        )
        assert report.paid.requests == len(self.server.requests)
        return report

    def ran(self):
        """The items of the trials that the last call began, by their instructions."""
        found = {}
        for body in self.server.requests:
            if len(body["input"]) == 1:
                found.setdefault(body["instructions"], []).append(asked(body)[0])
        return {told: sorted(items) for told, items in found.items()}

    def is_right_only_when_told(self, word="Quote"):
        self.answer = lambda item, told, units: f"There are {units}." if word in told else "None."


def verdict(report):
    return report.verdicts[f"v{report.version}"]


def head(report):
    """All that a report says before its cases, on one line."""
    return " ".join(repr(report).split())
