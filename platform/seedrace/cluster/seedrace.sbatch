#!/bin/bash
# A sweep as a Slurm job, on one node or several, which requeues itself at the time limit.
#
#   sbatch seedrace.sbatch sweep.yaml [any options of `seedrace run`]
#
# Set these for your cluster. Add --partition, --account and --gpus-per-node as it needs.
#SBATCH --job-name=seedrace
#SBATCH --nodes=1
#SBATCH --cpus-per-task=2
#SBATCH --time=04:00:00
#
# Slurm warns this many seconds before the time limit. Allow for one iteration and one checkpoint.
#SBATCH --signal=B:USR2@300
#
# Leave these as they are.
#SBATCH --ntasks-per-node=1
#SBATCH --requeue
#SBATCH --open-mode=append

# The job has the environment that you call sbatch in. To use another, load or activate it here.

trap '' USR2 # The warning must not kill seedrace while it starts.
exec seedrace run "${@:-sweep.yaml}" --address slurm --stop-is-success
