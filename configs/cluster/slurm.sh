#!/usr/bin/env bash
# One search on a Ray cluster that lasts as long as a Slurm job. It has been run on one node only; see docs/guides/cluster.md.
# With Tunewright's environment active:  sbatch configs/cluster/slurm.sh search.yaml runs/search
# The same command goes on with that run after the time limit.
#SBATCH --job-name=tunewright
#SBATCH --nodes=2
#SBATCH --ntasks-per-node=1
#SBATCH --cpus-per-task=8
#SBATCH --gpus-per-node=2
#SBATCH --time=08:00:00
#SBATCH --signal=B:TERM@120
#SBATCH --no-kill
set -euo pipefail
search=${1:?give the search file}
run=${2:?give the run folder}

RAY_AUTH_TOKEN=$(python -c 'import secrets; print(secrets.token_hex(32))')
export RAY_AUTH_TOKEN RAY_USAGE_STATS_ENABLED=0
# Nodes are still joining when the search starts.
export TUNEWRIGHT_WAIT_SECONDS=300

# The node's name may stand for a loopback or an IPv6 address first, so take its first other one.
head=$(printf '%s\n' $(hostname --ip-address) $(hostname --all-ip-addresses) | grep -m 1 -vE '^127\.|:')
port=$((20000 + SLURM_JOB_ID % 10000))
share=(--num-cpus="$SLURM_CPUS_PER_TASK" --num-gpus="${SLURM_GPUS_ON_NODE:-0}")

# The dashboard stays on the head's loopback. Slurm ends Ray's processes with the job.
ray start --head --node-ip-address="$head" --port="$port" "${share[@]}"
for node in $(scontrol show hostnames "$SLURM_JOB_NODELIST" | tail -n +2); do
    srun --nodes=1 --ntasks=1 --nodelist="$node" ray start --address="$head:$port" "${share[@]}" --block &
done

if [[ -f $run/ledger.sqlite ]]; then
    exec tunewright resume "$run" --address "$head:$port"
fi
exec tunewright run "$search" --out "$run" --address "$head:$port"
