# shellcheck shell=bash
# Sourced by run.sh and test.sh: make a virtual environment with these extras, unless it is up to date, and enter it.
enter_environment() {
    local extras=$1 root venv stamp
    root=$(cd "$(dirname "${BASH_SOURCE[0]}")/.." && pwd)
    venv=${LUGT_VENV:-$root/.venv}
    stamp=$venv/installed-$extras
    if [ ! "$stamp" -nt "$root/pyproject.toml" ]; then
        local python=$venv/bin/python cure="delete $venv"
        [ -x "$python" ] || python=${PYTHON:-python3} cure="set PYTHON to one"
        if ! "$python" -c 'import sys; sys.exit(sys.version_info < (3, 15))'; then
            echo "lugt-mpi needs Python 3.15 or later, which $python is not: $cure, and try again" >&2
            return 1
        fi
        echo "Installing lugt-mpi[$extras] into $venv" >&2
        "${PYTHON:-python3}" -m venv "$venv"
        "$venv/bin/python" -m pip install --quiet --editable "${root}[$extras]"
        touch "$stamp"
    fi
    # Once here, rather than on every rank.
    "$venv/bin/python" -m compileall -q "$root/lugt_mpi"
    export PATH=$venv/bin:$PATH
}
