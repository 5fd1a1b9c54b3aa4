# Every policy on BioHopR, with rule-based roles: no GPU and no key. As it stands, the setting is the full graph.
# Add hidden_edges=0.3 or retrieval.retriever=dense for the other two.
extends: laptop.yaml
title: Does a learned Proxy beat fixed retrieval on BioHopR?
metric: both_cor
baseline: Fixed kg
set:
  run_dir: runs/biohopr-study
  graph: primekg
  questions: biohopr
  hidden_edges: 0
  split.max_train: 1200
  split.max_held_out: 800
  proxy.scorer: transformers  # On a CPU it is faster than vLLM.
  # Nearly every label here is kg. A longer SFT leaves the Proxy so sure of it that GRPO could try nothing else.
  sft.max_steps: 4
  grpo: {learning_rate: 4.0e-5, entropy: 0.02}
