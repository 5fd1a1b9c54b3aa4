"""Reasoning templates and their history."""
