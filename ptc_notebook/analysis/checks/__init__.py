"""One module for each kind of fault. A check gives the line and the message of each fault that it finds.

Models read these messages too, so each names its line and gives its fix as code.
"""

Fault = tuple[int | None, str]
