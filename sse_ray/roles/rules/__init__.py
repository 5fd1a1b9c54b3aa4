"""The roles as rules: reading a question word by word, and answering from the graph alone."""
