#!/usr/bin/env bash
# Usage: STORE=/shared/folder sbatch --nodes=N cluster/slurm/train.sbatch JOB [key=value ...]
#        STORE=/shared/folder sbatch --nodes=N cluster/slurm/train.sbatch study STUDY [key=value ...]
# Three hours before the time limit, the run is told to finish its step and save. The job then goes back in the queue.
#SBATCH --job-name=sse-ray
#SBATCH --nodes=8
#SBATCH --gpus-per-node=1
#SBATCH --exclusive
#SBATCH --mem=0
#SBATCH --time=24:00:00
#SBATCH --signal=B:USR1@10800
#SBATCH --requeue
#SBATCH --open-mode=append
set -euo pipefail
grace_s=${GRACE_S:-10680} # From the warning to the requeue: two minutes less than --signal gives.
: "${1:?name a job, such as gh200-7b, or write: study STUDY}"
cd "${STORE:?set STORE to a folder that every node mounts, with sse-ray.sif in it}"
if [ -n "${SLURM_JOB_END_TIME:-}" ] && ((SLURM_JOB_END_TIME - $(date +%s) < grace_s + 1800)); then
  echo "Error: the time limit is too short: the warning would come before any work, in every turn" >&2
  exit 1
fi

warned=
trap 'warned=yes' USR1

mapfile -t nodes < <(scontrol show hostnames "$SLURM_JOB_NODELIST")
port=$((20000 + SLURM_JOB_ID % 10000))
RAY_AUTH_TOKEN=$(od -An -N32 -tx1 /dev/urandom | tr -d ' \n')
export RAY_AUTH_TOKEN RAY_AUTH_MODE=token RAY_ADDRESS=${nodes[0]}:$port RAY_TMPDIR=/tmp/ray-$SLURM_JOB_ID
export HF_HOME=$PWD/models HF_HUB_OFFLINE=1 SSE_RAY_CACHE=$PWD/cache
inside=(apptainer exec --nv --bind "$PWD" "$PWD/sse-ray.sif")

# Slurm ends these steps when the job ends.
start_ray_on() {
  srun --overlap --nodes=1 --ntasks=1 --cpu-bind=none --nodelist="$1" \
    "${inside[@]}" ray start --block --object-store-memory=16000000000 "${@:2}" &
}

# A run is refused if it does not fit the nodes that have joined.
wait_for_nodes() {
  until timeout 120 "${inside[@]}" python -c "import ray; ray.init(); exit(len(ray.nodes()) < $1)" 2>/dev/null; do
    if (($(jobs -rp | wc -l) < $1 || SECONDS > 900)); then
      echo "Error: Ray did not start on every node" >&2
      exit 1
    fi
    sleep 1
  done
}

start_cluster() {
  srun --ntasks-per-node=1 "${inside[@]}" check-driver
  # The head holds a GPU's actor too. An eighth of its CPUs is kept for the driver, the ledger and Ray itself.
  start_ray_on "${nodes[0]}" --head --port="$port" --num-cpus=$((SLURM_CPUS_ON_NODE * 7 / 8)) \
    --include-dashboard=false --disable-usage-stats
  wait_for_nodes 1
  for node in "${nodes[@]:1}"; do
    start_ray_on "$node" --address="$RAY_ADDRESS"
  done
  wait_for_nodes ${#nodes[@]}
}

requeue() {
  scontrol requeue "$SLURM_JOB_ID"
  exit 0
}

# Returns if the command succeeds. Otherwise it fails the job, or requeues it if the warning has come.
sse_ray() {
  [ -z "$warned" ] || requeue
  "${inside[@]}" sse-ray "$@" &
  local driver=$! status=0
  wait "$driver" || status=$?
  if ((status == 0)); then return; fi
  [ -n "$warned" ] || exit "$status"

  kill -USR1 "$driver" 2>/dev/null || true
  # Collection has no checkpoint to stop at. It stores each call as it goes, and works until the grace is over.
  timeout "$grace_s" tail --pid="$driver" --sleep-interval=0.1 -f /dev/null || requeue
  wait "$driver" || requeue
}

start_cluster
if [ "$1" = study ]; then
  sse_ray "$@"
else
  sse_ray train "$@" --rehearse
  sse_ray train "$@"
fi
