"""Make a tool of each operation in an OpenAPI 3 document.

It reads the document itself. `FastMCP.from_openapi` drops an operation that it cannot read with only a log
line, and that includes every operation of a large document whose schemas refer to one another in a chain.
"""
