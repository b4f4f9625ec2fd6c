#!/usr/bin/env bash
# From the checkout: sbatch --nodes=8 scripts/train.slurm 7b out=/shared/runs/first
# `out` must be on a file system that every node sees. A requeued job goes on where it stopped.
#SBATCH --job-name=plangrad
#SBATCH --ntasks-per-node=1
#SBATCH --gpus-per-node=8
#SBATCH --cpus-per-task=32
#SBATCH --time=12:00:00
#SBATCH --requeue
set -euo pipefail

export FIRST_NODE
FIRST_NODE="$(scontrol show hostnames "$SLURM_JOB_NODELIST" | sed -n 1p)"

# Single quotes, because SLURM_NODEID is known only on each node.
srun --kill-on-bad-exit bash -c '.venv/bin/accelerate launch \
    --config_file "${ACCELERATE_CONFIG:-configs/accelerate/ddp.yaml}" \
    --num_machines "$SLURM_NNODES" --machine_rank "$SLURM_NODEID" \
    --num_processes "$((SLURM_NNODES * SLURM_GPUS_ON_NODE))" \
    --main_process_ip "$FIRST_NODE" --main_process_port "${PORT:-29500}" \
    -m plangrad.pipelines.run "$@"' launch "$@"
