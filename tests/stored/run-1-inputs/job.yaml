graph: graph.csv
grpo:
  batch: 8
  learning_rate: 0.002
  max_steps: 4
hidden_edges: 0.3
learner:
  checkpoint_every: 2
matching:
  threshold: 1
memory:
  share: 1
proxy:
  model: model
  scorer: transformers
rounds: 3
sft:
  batch: 16
  learning_rate: 0.005
  max_steps: 3
split:
  drawn: 80
