"""The roles, the round and the agent folder. Nothing here can see a gold answer."""
