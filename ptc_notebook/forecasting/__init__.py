"""Forecast what programs would save an agent that calls its tools directly.

A *stretch* is a series of requests that one program could replace: after the first, the model only passed on
values that were already known. The first request stays, to write the program, and the others are saved.

`conversations` reads the requests of each run, and `origins` follows each argument back to where its value
came from. `stretches` cuts the conversations up, and `steps` finds the shape of each stretch. Stretches of
one shape make a *chain*, for which `programs` writes JavaScript that `verifying` replays in V8. `savings`
chooses each tool's callers, and counts the tokens.
"""
