# A 72B Proxy, every parameter, on six GH200s with 96 GB of HBM and 480 GB of main memory each. For each of them:
#
#   GPU   bf16 weights                             72.7B x 2 B / 6 =  24 GB
#         checkpointed activations       16,384 x 8,192 x 80 x 2 B =  21 GB
#         one layer, recomputed             16,384 x 200,192 x 2 B =   7 GB
#         gathered layers, the output layer and gradient buckets   =  16 GB
#         the scorer: the same weights, by turns                   =   0       68 of 96 GB
#   Host  fp32 weights, gradients, two moments    72.7B x 16 B / 6 = 194 GB   194 of 480 GB
#
# GH200s with 120 GB of main memory need twelve ranks, or learner.lora_rank=16 learner.offload=none.
extends: gh200-7b.yaml
run_dir: runs/gh200-72b
proxy: {model: Qwen/Qwen2.5-72B-Instruct}
learner: {ranks: 6}
