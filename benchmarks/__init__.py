"""Each ratio is measured side by side in one run, after the results are shown to be equal."""
