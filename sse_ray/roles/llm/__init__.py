"""The roles as language models, and their prompts."""
