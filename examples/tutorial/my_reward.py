def reward(path):
    """Pay only for a wholly right answer, and charge 0.1 for each retrieval."""
    return float(path.outcome == 1) - 0.1 * path.sources
