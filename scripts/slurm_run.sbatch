#!/usr/bin/env bash
# One run that outlives its time limit: it saves on SIGUSR1, requeues itself and resumes.
#
#     sbatch scripts/slurm_run.sbatch [OPTIONS OF run]
#
# Submit from a shell in which `python` has lugt-mpi. Results go to $LUGT_OUT, or runs/slurm-JOBID.
#SBATCH --job-name=lugt-mpi
#SBATCH --ntasks=25
#SBATCH --time=01:00:00
#SBATCH --signal=USR1@120
#SBATCH --requeue
#SBATCH --open-mode=append
set -u

out=${LUGT_OUT:-runs/slurm-$SLURM_JOB_ID}
if [ "${SLURM_RESTART_COUNT:-0}" -gt 0 ] && { [ -e "$out/checkpoint.npz" ] || [ -e "$out/result.json" ]; }; then
    set -- resume "$out"
else
    set -- "$@" --out "$out"
fi

pmi=${LUGT_PMI:-$(python -m mpi4py --mpi-lib-version | grep -q "Open MPI" && echo pmix || echo pmi2)}
srun --mpi="$pmi" python -m lugt_mpi "$@"
code=$?
if [ "$code" -eq 75 ]; then
    scontrol requeue "$SLURM_JOB_ID"
fi
exit "$code"
