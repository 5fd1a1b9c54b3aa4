# A 72B Proxy, trained in full on six GH200s and scored by vLLM on two more. docs/cluster.md has its memory and cost.
extends: gh200-7b.yaml
run_dir: runs/gh200-72b
proxy: {model: Qwen/Qwen2.5-72B-Instruct, gpus: 2}
learner: {ranks: 6, checkpoint_minutes: 120}
