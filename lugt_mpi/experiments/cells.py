"""The cells of a sweep: the options of each run, and its name."""

import hashlib
import itertools
import json
import math
import re
from pathlib import Path

from lugt_mpi.base.errors import InputError
from lugt_mpi.config import LAUNCH_OPTIONS, Config
from lugt_mpi.data.sources import agents_with_data
from lugt_mpi.methods import Communicates, find_method
from lugt_mpi.results.record import Options
from lugt_mpi.run.preparation import DEFAULT_LOCAL_STEPS, default_agents

# In this order, so that neighbouring cells share their loaded data.
AXES = ("seed", "topology", "method", "gossip", "local_steps", "step_size")
MOST_CELLS = 100_000


def expand(options: Options, ranks: int) -> tuple[list[Options], Options]:
    """The cells, and the launch options, for options whose axes may be lists."""
    axes = {name: value if isinstance(value := options.get(name), list) else [value] for name in AXES}
    if not 0 < (count := math.prod(map(len, axes.values()))) <= MOST_CELLS:
        raise InputError(f"a sweep must have from 1 to {MOST_CELLS:,} cells, but these lists make {count:,}")
    communicates = {method: find_method(method or Config.method).communicates for method in axes["method"]}
    from lugt_mpi.graphs.topology import is_family, parts_of, require_known

    for topology in filter(None, axes["topology"]):
        require_known(str(topology))
    cells = []
    for values in itertools.product(*axes.values()):
        cell = dict(zip(AXES, values, strict=True))
        config = Config.of({**options, **cell})
        has_local_steps = communicates[cell["method"]] is not Communicates.ALWAYS
        local_steps = (config.local_steps or DEFAULT_LOCAL_STEPS) if has_local_steps else 1
        # Written out, so that a launch of another size can neither take these cells for its own nor change them.
        implied = agents_with_data(config.data) or not all(map(is_family, parts_of(config.topology)))
        agents = config.agents or (None if implied else default_agents(ranks))
        cells.append({**config.saved(), "local_steps": local_steps, "agents": agents})
    launch = {name: options[name] for name in LAUNCH_OPTIONS if name in options}
    return list({cell_name(cell): cell for cell in cells}.values()), launch


def cell_name(cell: Options) -> str:
    """Readable, and with a hash of every option that is set, so that no other run is taken for this one."""
    shown = "{method}_{topology}_{gossip}_T{local_steps}_{step_size}_seed{seed}".format(
        **{name: Path(str(cell[name])).name[:30] for name in AXES}
    )
    return re.sub(r"[^\w.-]", "-", shown, flags=re.ASCII) + "_" + digest(set_options(cell))


def set_options(cell: Options) -> Options:
    return {name: value for name, value in cell.items() if value != getattr(Config, name)}


def digest(value: object) -> str:
    return hashlib.sha256(json.dumps(value, sort_keys=True).encode()).hexdigest()[:8]


def describe(cell: Options) -> str:
    gossip = f", {cell['gossip']} gossip" * (cell["gossip"] != "single")
    return (
        f"{Path(cell['method']).name} on {Path(cell['topology']).name}{gossip}, T_o = {cell['local_steps']}, "
        f"step {cell['step_size']}, seed {cell['seed']}"
    )
