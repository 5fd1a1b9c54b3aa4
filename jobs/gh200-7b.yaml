# A 7B Proxy, trained in full on one GH200 and scored by vLLM on a second. docs/cluster.md has its memory and cost.
run_dir: runs/gh200-7b
graph: primekg
questions: biohopr
retrieval: {retriever: dense, encoder: bisectgroup/BiCA-base}  # With walk, BioHopR on the whole of PrimeKG is a look-up.
split: {max_train: 4000, max_held_out: 2000}

roles: llm
llm:
  model: gemini/gemini-3.1-pro-preview
  dev: {model: anthropic/claude-sonnet-5-5}
  reasoning_effort: low  # Both models always think, and thinking is paid for as output.
  max_tokens: 8192  # Thinking counts against it, and a reply that is cut off loses its tree.
budget: {usd: 2000}

proxy: {model: Qwen/Qwen2.5-7B-Instruct, scorer: vllm, gpus: 1}
learner: {ranks: 1, gpus: 1, cpus: 32, offload: optimizer, activation_checkpointing: true, checkpoint_every: 50}
cluster: {workers: 4, worker_cpus: 4, nodes_wait_s: 7200, stall_s: 14400}
