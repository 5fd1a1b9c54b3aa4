# Each row is a whole run of the paper's job, and all share its cap, which pays for one at most.
# Price them with --dry-run, and then choose rows with --only or raise budget.usd.
title: The paper's ablations
job: ../paper.yaml
set: {run_dir: runs/paper-studies}
baseline: SSE-Bio
rows:
  - {name: SSE-Bio, paper: 16.52}
  - {name: Without triplets, set: {without: triplets}, paper: 13.64}
  - {name: Without templates, set: {without: templates}, paper: 14.26}
  - {name: 7B Proxy, set: {proxy.model: Qwen/Qwen2.5-7B-Instruct, proxy.gpus: 1, learner.ranks: 1}, paper: 15.62}
  - {name: Llama 8B Proxy, set: {proxy.model: meta-llama/Llama-3.1-8B-Instruct, proxy.gpus: 1, learner.ranks: 1}}
  - {name: Llama 70B Proxy, set: {proxy.model: meta-llama/Llama-3.1-70B-Instruct}}
  - {name: "Free-form state, rewriting", set: {state: free, memory.update: rewrite}, paper: 11.72}
  - {name: "Structured state, rewriting", set: {memory.update: rewrite}, paper: 13.86}
  - {name: "Free-form state, editing", set: {state: free}, paper: 14.52}
  - {name: Oracle triplets, set: {oracle: triplets}, paper: 17.34}
  - {name: Oracle template, set: {oracle: template}, paper: 17.02}
  - {name: Oracle triplets and template, set: {oracle: both}, paper: 18.06}
  - {name: Two noise triplets, set: {retrieval.noise: 2}, paper: 16.02}
  - {name: No system prompt, set: {llm.system_prompt: none}, paper: 16.08}
  - {name: Generic system prompt, set: {llm.system_prompt: generic}, paper: 16.27}
  - {name: 3 triplets, set: {retrieval.triplets: 3}}
  - {name: 10 triplets, set: {retrieval.triplets: 10}}
  - {name: One model for all roles, set: {llm.dev.model: gemini/gemini-3.1-pro-preview}}
