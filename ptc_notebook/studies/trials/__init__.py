"""Run trials, and check that kept ones still stand."""
