from hypothesis import strategies as st

SAFE = 2**53 - 1
AWKWARD_TEXT = [
    "",
    "__proto__",
    "constructor",
    "then",
    "toJSON",
    "0",
    "\\ud800",
    "\x00",
    "\u2028",
    '"]}',
    "😀",
]

texts = st.text() | st.sampled_from(AWKWARD_TEXT)
integers = st.integers(-SAFE, SAFE)
# JavaScript writes a larger whole float as digits, which come back as an integer near to it.
floats = st.floats(-SAFE, SAFE) | st.sampled_from([1e300, -1.5e21, 5e-324])
json_values = st.recursive(
    st.none() | st.booleans() | integers | floats | texts,
    lambda inner: st.lists(inner, max_size=4) | st.dictionaries(texts, inner, max_size=4),
    max_leaves=12,
)
