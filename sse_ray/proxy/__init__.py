"""The Proxy: its prompt, its forward pass and its scorers."""
