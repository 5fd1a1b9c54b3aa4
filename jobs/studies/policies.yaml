title: Fixed retrieval against the learned Proxy
job: ../paper.yaml
set: {run_dir: runs/paper-studies}
baseline: Fixed both
rows:
  - {name: Fixed none, policy: none, paper: 10.62}
  - {name: Fixed kg, policy: kg, paper: 12.43}
  - {name: Fixed template, policy: template, paper: 11.86}
  - {name: Fixed both, policy: both, paper: 13.18}
  - {name: SFT only, policy: sft, paper: 15.08}
  - {name: SSE-Bio, paper: 16.52}
