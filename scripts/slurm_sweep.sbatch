#!/usr/bin/env bash
# A sweep as a job array, one shard a task. An interrupted task requeues itself and goes on where it was.
#
#     sbatch scripts/slurm_sweep.sbatch --config examples/sweep.toml
#
# With --ranks-per-run K, each task runs its cells side by side on K ranks each.
# The array must count from 0 in steps of 1. Results go to $LUGT_OUT, or runs/slurm-JOBID.
# To repeat only some tasks, set LUGT_OUT, and LUGT_SHARDS to the size of the whole array.
#SBATCH --job-name=lugt-sweep
#SBATCH --array=0-3
#SBATCH --ntasks=25
#SBATCH --time=01:00:00
#SBATCH --signal=USR1@120
#SBATCH --requeue
#SBATCH --open-mode=append
set -u

out=${LUGT_OUT:-runs/slurm-$SLURM_ARRAY_JOB_ID}
shard=$SLURM_ARRAY_TASK_ID/${LUGT_SHARDS:-$SLURM_ARRAY_TASK_COUNT}
if [ "${SLURM_RESTART_COUNT:-0}" -gt 0 ]; then
    set -- "$@" --no-overwrite # or each launch would discard the work of the last
fi

# Join the ranks in the site's way (MpiDefault), unless this MPI library needs another.
joins() { srun "$@" --kill-on-bad-exit=1 --time=5 python -m lugt_mpi --version > /dev/null 2>&1; }
pmi=${LUGT_PMI:-}
if [ -z "$pmi" ] && ! joins; then
    pmi=$(joins --mpi=pmix && echo pmix || echo pmi2)
fi

# A site's KillOnBadExit would kill the ranks that are last to exit, and their signal would replace the exit code.
srun ${pmi:+"--mpi=$pmi"} --kill-on-bad-exit=0 --wait=60 python -m lugt_mpi sweep "$@" --shard "$shard" --out "$out"
code=$?
if [ "$code" -eq 75 ]; then
    scontrol requeue "${SLURM_ARRAY_JOB_ID}_$SLURM_ARRAY_TASK_ID"
fi
exit "$code"
