"""Files and downloads, read as edges."""
