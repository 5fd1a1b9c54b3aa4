title: Does a learned Proxy beat fixed retrieval on this data?
job: ../quickstart.yaml
set: {run_dir: runs/laptop-study}
seeds: [0, 1, 2]
metric: reward
baseline: Fixed both
rows:
  - {name: Fixed none, policy: none}
  - {name: Fixed kg, policy: kg}
  - {name: Fixed template, policy: template}
  - {name: Fixed both, policy: both}
  - {name: SFT, policy: sft}
  - {name: "GRPO, expected"}
  - {name: "GRPO, zscore", set: {grpo.advantage: zscore}}
  - {name: "PPO, no LLM", policy: ppo}
  - {name: Per-state best, policy: best}
