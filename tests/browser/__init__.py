"""A package, so that pytest closes the browser and its event loop before the tests that follow."""
