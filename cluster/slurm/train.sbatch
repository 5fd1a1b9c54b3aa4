#!/usr/bin/env bash
# Usage: STORE=/shared/folder sbatch cluster/slurm/train.sbatch JOB [key=value ...]
# Twenty minutes before the time limit the run saves a checkpoint, and the job goes back in the queue to resume it.
#SBATCH --job-name=sse-ray
#SBATCH --nodes=6
#SBATCH --gpus-per-node=1
#SBATCH --exclusive
#SBATCH --time=24:00:00
#SBATCH --signal=B:USR1@1200
#SBATCH --requeue
#SBATCH --open-mode=append
set -euo pipefail
: "${STORE:?set STORE to a folder that every node mounts, with sse-ray.sif in it}"
cd "$STORE"

mapfile -t nodes < <(scontrol show hostnames "$SLURM_JOB_NODELIST")
port=$((20000 + SLURM_JOB_ID % 10000))
RAY_AUTH_TOKEN=$(od -An -N32 -tx1 /dev/urandom | tr -d ' \n')
export RAY_AUTH_TOKEN RAY_AUTH_MODE=token RAY_TMPDIR=/tmp/ray-$SLURM_JOB_ID
export HF_HOME=$STORE/models HF_HUB_OFFLINE=1 SSE_RAY_CACHE=$STORE/cache
inside=(apptainer exec --nv --bind "$STORE" "$STORE/sse-ray.sif")
on() { srun --overlap --nodes=1 --ntasks=1 --nodelist="$1" "${inside[@]}" "${@:2}"; }

# Slurm ends these steps when the job ends.
on "${nodes[0]}" ray start --head --block --port="$port" --include-dashboard=false --disable-usage-stats &
timeout 300 bash -c "until (: </dev/tcp/${nodes[0]}/$port) 2>/dev/null; do sleep 2; done"
for node in "${nodes[@]:1}"; do
  on "$node" ray start --block --address="${nodes[0]}:$port" &
done

# cluster.autoscaling makes the run wait for the nodes that are still joining.
RAY_ADDRESS=${nodes[0]}:$port "${inside[@]}" python -m sse_ray train "$@" cluster.autoscaling=true &
driver=$!

# shellcheck disable=SC2317,SC2329  # The trap calls it.
requeue() {
  kill -USR1 "$driver"
  # Collection has no checkpoint to wait for, since it stores each call and shard as it goes.
  timeout 1080 tail --pid="$driver" -f /dev/null || true
  scontrol requeue "$SLURM_JOB_ID"
  exit 0
}
trap requeue USR1
wait "$driver"
