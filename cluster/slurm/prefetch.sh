#!/usr/bin/env bash
# Fetch a job's models and data on a node with internet access, for nodes that have none.
# Usage: STORE=/shared/folder cluster/slurm/prefetch.sh MODEL...
set -euo pipefail
: "${STORE:?set STORE to a folder that every node mounts, with sse-ray.sif in it}"
export HF_HOME=$STORE/models SSE_RAY_CACHE=$STORE/cache
inside=(apptainer exec --bind "$STORE" "$STORE/sse-ray.sif")

for model in "$@"; do
  "${inside[@]}" hf download "$model" --exclude "original/*" # Llama keeps a second copy of its weights there.
done
"${inside[@]}" sse-ray data download primekg biohopr
"${inside[@]}" sse-ray data describe primekg
