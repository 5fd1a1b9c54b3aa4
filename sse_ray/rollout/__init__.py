"""Trees of episodes, and the rewards, labels and advantages that come from them."""
