#!/usr/bin/env bash
# Trains on two nodes of four GPUs, in as many jobs as it takes:
#   sbatch train.sbatch wmt14-en-de-base [KEY=VALUE ...]
#SBATCH --job-name=nmtkit
#SBATCH --nodes=2
#SBATCH --ntasks-per-node=4
#SBATCH --gpus-per-node=4
#SBATCH --cpus-per-task=4
#SBATCH --time=04:00:00
#SBATCH --signal=USR1@300
#SBATCH --requeue
#SBATCH --open-mode=append

# The warning before the time limit, SIGUSR1, goes to the workers alone. SIGTERM reaches this shell too, and
# means that the job is cancelled or preempted. The shell has to stay until the workers have saved.
cancelled=false
trap 'cancelled=true' TERM

# --wait ends the other workers a minute after one has gone, in case they hang in NCCL.
srun --cpus-per-task="$SLURM_CPUS_PER_TASK" --wait=60 nmtkit train "$@"
status=$?

# 75 says that the run is saved and unfinished. Slurm itself requeues a job that it has preempted.
if [ "$status" -eq 75 ] && ! "$cancelled"; then
    scontrol requeue "$SLURM_JOB_ID"
fi
exit "$status"
