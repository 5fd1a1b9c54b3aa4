"""The two sets of roles that play the Manager, Dev and the Critic."""
