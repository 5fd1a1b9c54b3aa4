title: The paper's main result
job: ../paper.yaml
set: {run_dir: runs/paper-studies}
baseline: Direct LLM
rows:
  - {name: SSE-Bio, paper: 16.52, paper_all: 11.73}
  - name: Direct LLM
    policy: none
    set: {roles: direct, rounds: 1, branching_rounds: 1, memory.share: 0, split.max_train: 1, retrieval.retriever: closed_book}
  - {name: STELLA, policy: null, paper: 9.96}
  - {name: Biomni, policy: null, paper: 10.45}
