# The paper's settings, on eight GH200s. Run it with --dry-run first: the model calls cost thousands of dollars.
extends: gh200-72b.yaml
run_dir: runs/paper

# The paper's Gemini 2.5 Pro and Claude Sonnet 4.5 are retired. Their successors stand in, from gh200-7b.yaml.
retrieval: {retriever: dense, encoder: bisectgroup/BiCA-base, triplets: 5}
matching: {encoder: FremyCompany/BioLORD-2023-C, threshold: 0.9}  # BioHopR's rule, which also accepts near names.
split: {by: row, held_out: 0.3, validation: 0, max_train: null, max_held_out: null}
later_rounds: policy
memory: {share: 1, edit_threshold: 0.75, capacity: 512}
reward: {outcome: pair, support: paper, source_price: 0, round_price: 0, prune: true, keep: 8}
proxy: {max_tokens: 2048}
sft: {epochs: 1, batch: 64, learning_rate: 1.0e-5}
grpo: {advantage: zscore, batch: 1024, learning_rate: 5.0e-7, kl: 0.002, clip: 0.2, entropy: 0}
learner: {checkpoint_every: 100000}  # There is nothing to validate, so checkpoints come by time alone.
llm:
  every_role: true
  concurrency: 256  # The GPUs wait for each batch's later rounds.
budget: {usd: 9000}
