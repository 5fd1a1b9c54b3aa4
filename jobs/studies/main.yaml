title: The paper's main result
notes:
  - "The paper's SSE-Bio, for one answer: PrecH1 47.21, PrecH2 21.38, Both_wr 47.93."
  - "For all answers: 38.36, 16.24 and 57.13. On HLE, which sse-ray eval scores: 28.4."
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
