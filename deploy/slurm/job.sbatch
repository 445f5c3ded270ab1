#!/bin/bash
# A Dask cluster inside one allocation, with a worker for each task.
#
#   sbatch job.sbatch [--report OUT.html] SCRIPT [ARGS...]
#   sbatch --gpus-per-task=1 job.sbatch SCRIPT [ARGS...]
#
# Submit it from a folder that all nodes share, with dsparse on the PATH.
#
#SBATCH --job-name=dsparse
#SBATCH --nodes=2
#SBATCH --ntasks-per-node=4
#SBATCH --cpus-per-task=8
#SBATCH --mem-per-cpu=2G
#SBATCH --time=01:00:00
# Whole nodes, so that the dashboard's loopback address belongs to this job alone.
#SBATCH --exclusive

set -euo pipefail

private=$(mktemp -d "$PWD/.dsparse-$SLURM_JOB_ID-XXXXXX")
children=()
finish() {
    trap '' TERM
    # The key goes first: Slurm may not leave time for the rest.
    rm -rf "$private"
    for child in "${children[@]}"; do
        kill "$child" 2>/dev/null || true
        wait "$child" || true
    done
}
trap finish EXIT
trap 'exit 143' TERM

export DASK_CONFIG=$private/credentials.json
dsparse credentials "$DASK_CONFIG"
cluster=(--scheduler-file "$private/scheduler.json")

scheduler_network=(--host "$(hostname)") network=()
if [[ -n ${DSPARSE_INTERFACE:-} ]]; then
    network=(--interface "$DSPARSE_INTERFACE") scheduler_network=("${network[@]}")
fi

dask scheduler "${cluster[@]}" "${scheduler_network[@]}" --protocol tls --port 0 \
    --dashboard-address 127.0.0.1:8787 &
children=("$!")

# One thread feeds a GPU. Slurm shows each task its own in CUDA_VISIBLE_DEVICES.
threads=$SLURM_CPUS_PER_TASK
[[ -z ${SLURM_GPUS_PER_TASK:-} ]] || threads=1
srun --cpus-per-task "$SLURM_CPUS_PER_TASK" --kill-on-bad-exit=0 --wait=0 \
    dask worker "${cluster[@]}" "${network[@]}" --protocol tls \
    --nthreads "$threads" --memory-limit "$((SLURM_CPUS_PER_TASK * SLURM_MEM_PER_CPU))MiB" \
    --no-dashboard --dashboard-address 127.0.0.1:0 --death-timeout 300 &
children=("$!" "${children[@]}")

# In the background, because the shell runs no trap while it waits for a foreground command.
dsparse run "${cluster[@]}" --wait-workers "$SLURM_NTASKS" --wait-timeout 300 "$@" &
children=("$!" "${children[@]}")
wait "$!"
