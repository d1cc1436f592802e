"""How often a model answers checked questions, by direct calls and by programs in local V8.

python -m benchmarks.tasks --model NAME --base-url URL --api chat --programs text
"""

import argparse

import ptc_notebook as ptc
from benchmarks.tasks import services, shop

# Enough turns for a model that lists its items and then looks each one up in a turn of its own.
LIMITS = ptc.Limits(max_turns=12)
MOST_TOKENS = 500


def options_for(model: ptc.OpenAIModel, tasks) -> dict:
    """What every trial is given, on either route."""
    cap = "max_tokens" if model.info.api == "chat" else "max_output_tokens"
    return {
        "tools": [ptc.tool(function, allowed_callers=["programmatic"]) for function in tasks.TOOLS],
        "model": model,
        "instructions": "Use the tools to answer. Give the answer in one short sentence.",
        "settings": {"temperature": 0, cap: MOST_TOKENS},
        "limits": LIMITS,
    }


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("--model", required=True)
    parser.add_argument("--base-url", help="any OpenAI-compatible server")
    parser.add_argument("--api", choices=["responses", "chat"], default="responses")
    parser.add_argument("--programs", choices=["tool", "text"], default="tool")
    parser.add_argument("--tuning", action="store_true", help="run the half that the wording is tuned on")
    parser.add_argument("--folder", help="keep each trial here, and run only those that are missing")
    given = parser.parse_args()

    tasks = shop if given.tuning else services
    model = ptc.OpenAIModel(given.model, api=given.api, programs=given.programs, base_url=given.base_url)
    cases = [ptc.Case(task.question, expect=task.is_answered, group=task.kind) for task in tasks.TASKS]
    print(ptc.compare(cases, folder=given.folder, **options_for(model, tasks)))


if __name__ == "__main__":
    main()
