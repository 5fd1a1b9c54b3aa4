# A whole run on a laptop: no GPU, no key, and a graph that comes with the install.
run_dir: runs/quickstart
graph: hpo

# On a whole graph, always choosing kg is best, and there would be nothing to decide. With questions=, none is hidden.
for_drawn_questions: {hidden_edges: 0.3}

# Every round is the policy's own. In later rounds `both` would rescue any policy, and leave only prices to compare.
rounds: 2

split: {drawn: 2400, max_train: 640, max_held_out: 400}
memory: {share: 1, wave: 160}
sft: {batch: 32, max_steps: 28, learning_rate: 1.0e-4}

# A lower rate can end below always choosing both. A much higher one settles on both at once, and leaves no gradient.
grpo: {batch: 8, max_steps: 14, updates: 1, learning_rate: 5.0e-6, kl: 0.005, entropy: 0.01}
learner: {checkpoint_every: 50}
