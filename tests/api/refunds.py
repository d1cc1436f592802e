"""A user's script. `start` pauses a run and saves it; `finish` resumes it. Side effects go in ledger.txt."""

import sys
from pathlib import Path

import ptc_notebook as ptc

PROGRAM = """
const ticket = `${Date.now()}-${Math.random()}`;
await tools.note({ticket});
await new Promise(wake => setTimeout(wake, 1));
const refund = await tools.refund({ticket, at: new Date().toISOString()});
await tools.note({ticket: `${ticket} closed`});
text({ticket, refund});
"""


def enter(line):
    with Path("ledger.txt").open("a") as ledger:
        print(line, file=ledger)


@ptc.tool(allowed_callers=["programmatic"], writes=True)
def note(ticket: str):
    enter(f"note {ticket}")


@ptc.tool(allowed_callers=["programmatic"], needs_approval=True)
def refund(ticket: str, at: str) -> str:
    enter(f"refund {ticket}")
    return "refunded"


TOOLS = [note, refund]
MODEL = ptc.ScriptedModel(ptc.ScriptedModel.program(PROGRAM), lambda seen: seen[-1])

if __name__ == "__main__":
    if sys.argv[1] == "start":
        ptc.run("Refund.", tools=TOOLS, model=MODEL, route=sys.argv[2]).save("run.json")
    else:
        print(ptc.load("run.json").resume(sys.argv[2] == "approve", tools=TOOLS, model=MODEL).answer)
