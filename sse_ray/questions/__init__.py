"""Questions with their gold answers: reading, drawing, splitting and matching."""
