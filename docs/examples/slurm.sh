#!/bin/bash
# Usage: sbatch slurm.sh study.toml DIR, with DIR on a disk that all nodes share.
# This script has not been tried on a real Slurm cluster.
#SBATCH --array=0-15
#SBATCH --cpus-per-task=8
#SBATCH --time=04:00:00
#SBATCH --requeue

exec jaxbandits run "$1" --out "$2" --workers "$SLURM_CPUS_PER_TASK" \
    --shard "$SLURM_ARRAY_TASK_ID/$SLURM_ARRAY_TASK_COUNT"
