"""Open what production logged as a `Run`.

`sources` turns files and objects into JSON documents, and `reader` turns those into exchanges with a model,
whichever API they are of. `conversations` sorts the exchanges, `log` merges those of one conversation, and
`rebuilding` writes the events that a run with that conversation would have had.
"""
