"""The episode, the round, support, the answer and the agent folder. Nothing here can see a gold answer."""
