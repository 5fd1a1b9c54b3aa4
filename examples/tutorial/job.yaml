# The job of docs/tutorial.md. Paths are relative to where the command is run.
run_dir: runs/tutorial
graph: graph.csv
aliases: aliases.csv
questions: questions.csv
rounds: 2

# With so few questions, each stage passes over them several times.
sft: {epochs: 3, batch: 16, learning_rate: 1.0e-4}
grpo: {epochs: 2, batch: 8, entropy: 0.01}
