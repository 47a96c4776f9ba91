#!/usr/bin/env bash
# Set up .venv with MPICH, then run the main job on 25 ranks. Arguments go to lugt_mpi.
set -euo pipefail
# shellcheck source=scripts/environment.sh
source "$(dirname "$0")/environment.sh"
enter_environment mpich,jit,data
exec mpirun -n "${RANKS:-25}" python -m lugt_mpi "$@"
