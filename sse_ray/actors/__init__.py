"""Thin Ray shells around plain objects."""
