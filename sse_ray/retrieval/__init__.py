"""Finding evidence in a prepared graph: walks, dense search and inference by paths."""
