"""Comparing and forecasting runs: studies, replay, the PPO baseline and cost estimates."""
