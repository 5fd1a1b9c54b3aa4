# A 7B Proxy, every parameter, on one GH200 with 96 GB of HBM and 480 GB of main memory.
#
#   GPU   bf16 weights                             7.6B x  2 B =  15 GB
#         checkpointed activations   16,384 x 3,584 x 28 x 2 B =   3 GB
#         one layer, recomputed         16,384 x 111,616 x 2 B =   4 GB
#         gathered layers and gradient buckets, at most        =   8 GB
#         the scorer: the same weights, by turns               =   0       30 of 96 GB
#   Host  fp32 weights, gradients and two moments  7.6B x 16 B = 122 GB   122 of 480 GB
#
# Where main memory is smaller, set learner.lora_rank=16 learner.offload=none, which needs almost none.
run_dir: runs/gh200-7b
graph: primekg
questions: biohopr
retrieval: {retriever: dense, encoder: bisectgroup/BiCA-base}  # With walk, BioHopR on the whole of PrimeKG is a look-up.
matching: {encoder: FremyCompany/BioLORD-2023-C}
split: {max_train: 4000, max_held_out: 2000}

roles: llm
llm:
  model: gemini/gemini-3.1-pro-preview
  dev: {model: anthropic/claude-sonnet-5-5}
budget: {usd: 2000}

proxy: {model: Qwen/Qwen2.5-7B-Instruct, scorer: learner}
learner: {ranks: 1, gpus: 1, cpus: 32, offload: optimizer, activation_checkpointing: true}
cluster: {workers: 4, worker_cpus: 4, autoscaling: true, stall_s: 14400}
