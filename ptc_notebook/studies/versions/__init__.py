"""Describe, compare and restore the versions of an evaluation."""
