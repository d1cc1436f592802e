"""A user's script, whose tool ranks by value. It made the two `ranking` samples of format 2."""

import ptc_notebook as ptc


@ptc.tool(allowed_callers=["programmatic"])
def best_sellers() -> dict:
    return {"lamp": 9, "dock": 4}


TOOLS = [best_sellers]
PROGRAM = "const sold = await tools.best_sellers({}); text(sold); text(Object.keys(sold)[0]);"
MODEL = ptc.ScriptedModel(ptc.ScriptedModel.program(PROGRAM), lambda seen: seen[-1])

if __name__ == "__main__":
    first = ptc.run("Best?", tools=TOOLS, model=MODEL, cassette="ranking.json")
    ptc.run("Thanks.", after=first, model=ptc.ScriptedModel("Welcome.")).save("ranking-continued.json")
