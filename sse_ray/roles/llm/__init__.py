"""The roles as language models."""
