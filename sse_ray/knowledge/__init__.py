"""The graph: reading it, naming its entities and retrieving from it."""
