# The paper's method on a sample that holds each relation pattern in its share, with a 7B Proxy on two GH200s.
extends: paper.yaml
run_dir: runs/paper-small
split: {max_train: 1200, max_held_out: 800}
proxy: {model: Qwen/Qwen2.5-7B-Instruct, gpus: 1}
grpo: {batch: 128, epochs: 2}
learner: {ranks: 1, checkpoint_minutes: 30}
budget: {usd: 600}
