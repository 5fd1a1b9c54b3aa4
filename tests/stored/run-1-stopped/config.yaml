graph: /data/sample/graph.csv
nodes: null
aliases: null
vocabulary: null
columns:
  head: head
  relation: relation
  tail: tail
  head_type: head_type
  tail_type: tail_type
  head_id: head_id
  tail_id: tail_id
  subtype: subtype
roles: graph
llm:
  model: null
  api_base: null
  api_key_env: null
  temperature: null
  reasoning_effort: null
  max_tokens: 4096
  usd_per_million: null
  manager:
    model: null
    api_base: null
    api_key_env: null
    temperature: null
    reasoning_effort: null
    max_tokens: 4096
    usd_per_million: null
  dev:
    model: null
    api_base: null
    api_key_env: null
    temperature: null
    reasoning_effort: null
    max_tokens: 4096
    usd_per_million: null
  critic:
    model: null
    api_base: null
    api_key_env: null
    temperature: null
    reasoning_effort: null
    max_tokens: 4096
    usd_per_million: null
  system_prompt: expert
  concurrency: 64
  requests_per_minute: null
  tokens_per_minute: null
  timeout_s: 120.0
  patience_s: null
  cache: null
retrieval:
  retriever: walk
  encoder: sentence-transformers/all-MiniLM-L6-v2
  triplets: 5
  noise: 0
  max_answers: 2000
  max_edges: 50000
proxy:
  model: /data/sample/model
  max_tokens: 512
  scorer: transformers
  gpus: null
  vllm: {}
policy: null
rounds: 3
branching_rounds: 2
later_rounds: both
state: structured
without: null
hidden_edges: 0.3
seed: 0
questions: null
split:
  by: bridge
  held_out: 0.3
  validation: 0.1
  drawn: 80
  max_train: null
  max_held_out: null
matching:
  encoder: sentence-transformers/all-MiniLM-L6-v2
  threshold: 1.0
oracle: null
memory:
  share: 1.0
  wave: 64
  update: edit
  edit_threshold: 0.75
  capacity: 512
reward:
  outcome: own
  support: evidence
  source_price: 0.01
  round_price: 0.01
  prune: false
  keep: 8
sft:
  epochs: 1
  batch: 16
  learning_rate: 0.005
  max_steps: 3
grpo:
  epochs: 1
  batch: 8
  learning_rate: 0.002
  max_steps: 4
  advantage: expected
  updates: 2
  clip: 0.2
  kl: 0.002
  entropy: 0.1
ppo:
  iterations: 0
  steps: 2048
learner:
  ranks: 1
  gpus: null
  cpus: 1.0
  micro_batch_tokens: null
  offload: none
  activation_checkpointing: null
  compile: false
  lora_rank: 0
  max_grad_norm: 1.0
  checkpoint_every: 2
budget:
  usd: null
  evaluation_share: 0.1
cluster:
  workers: null
  worker_cpus: 0.25
  autoscaling: false
  stall_s: 3600.0
  restarts: 3
serve:
  host: 127.0.0.1
  port: 8000
  replicas: 1
  max_replicas: null
  max_proxy_replicas: 1
  concurrency: 64
  queue: 64
  timeout_s: 120.0
  max_question: 2000
  max_body_bytes: 65536
run_dir: /data/sample/run
trees: null
stop_after: null
