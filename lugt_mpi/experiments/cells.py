"""The cells of a sweep: the options of each run, and its name."""

import hashlib
import itertools
import json
import math
import re
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import cast

from lugt_mpi.base.errors import InputError
from lugt_mpi.config import PYTHON_OBJECT, Config
from lugt_mpi.data.options import ProblemOptions
from lugt_mpi.data.sources import agents_with_data
from lugt_mpi.experiments.axes import CHECKS, PARAM, Axes, Objects, is_object, require_few
from lugt_mpi.methods import AnyMethod, Communicates, find_method
from lugt_mpi.methods.parameters import declared
from lugt_mpi.results.facts import DEFAULTS
from lugt_mpi.results.record import Options
from lugt_mpi.run.preparation import DEFAULT_LOCAL_STEPS, default_agents
lazy from lugt_mpi.graphs.topology import is_family, parts_of, require_known

NAMED_BY = ("seed", "topology", "method", "gossip", "local_steps", "step_size")


def cells_of(products: list[Axes], objects: Objects, ranks: int) -> list[Options]:
    """Each once, and those with the same data together, so that it is loaded once. A cell runs on `ranks`."""
    require_few(sum(math.prod(map(len, axes.values())) for axes in products))
    by_data: dict[str, dict[str, Options]] = {}
    for axes in products:
        for cell in _product(axes, objects, ranks):
            data = repr([cell.get(name) for name in ProblemOptions._fields])
            by_data.setdefault(data, {})[cell_name(cell)] = cell
    cells = [cell for some in by_data.values() for cell in some.values()]
    _require_some_use(cells, products, objects)
    return cells


def with_objects(cell: Options, objects: Objects) -> Options:
    return {name: objects[name, value] if is_object(value) else value for name, value in cell.items()}


def cell_name(cell: Options) -> str:
    """Readable, and with a hash of every option that is set, so that no other run is taken for this one."""
    words = "{method}_{topology}_{gossip}_T{local_steps}_{step_size}_seed{seed}".format(
        **{name: Path(str(shown(cell[name]))).name[:30] for name in NAMED_BY}
    )
    return re.sub(r"[^\w.-]", "-", words, flags=re.ASCII) + "_" + digest(set_options(cell))


def set_options(cell: Options) -> Options:
    return {name: value for name, value in cell.items() if value != DEFAULTS[name]}


def digest(value: object) -> str:
    return hashlib.sha256(json.dumps(value, sort_keys=True).encode()).hexdigest()[:8]


def shown(value: object) -> object:
    """An object from Python goes by its name."""
    return (str(value).removeprefix(PYTHON_OBJECT) or "from Python") if is_object(value) else value


def flattened(cell: Options) -> Options:
    """With an entry for each of the method's parameters."""
    parameters = {PARAM + name: value for name, value in (cell["param"] or {}).items()}
    return {name: value for name, value in cell.items() if name != "param"} | parameters


def varying(cells: Iterable[Options]) -> list[str]:
    flat = list(map(flattened, cells))
    names = dict.fromkeys(name for cell in flat for name in cell)
    return [name for name in names if any(cell.get(name) != flat[0].get(name) for cell in flat)]


def describe(cell: Options, varied: list[str]) -> str:
    flat = flattened(cell)
    words = {name: Path(str(shown(flat[name]))).name for name in (*NAMED_BY, *varied) if flat.get(name) is not None}
    title = f"{cell['name']}: " * ("name" in words)
    gossip = f", {cell['gossip']} gossip" * (cell["gossip"] != "single")
    further = "".join(
        f", {name.removeprefix(PARAM).replace('_', ' ')} {word}"
        for name, word in words.items()
        if name not in (*NAMED_BY, "name")
    )
    return (
        f"{title}{words['method']} on {words['topology']}{gossip}, T_o = {cell['local_steps']}, "
        f"step {cell['step_size']}{further}, seed {cell['seed']}"
    )


def _product(axes: Axes, objects: Objects, ranks: int) -> Iterator[Options]:
    """A method runs once for all the values of local steps, or of a parameter, that it does not have."""
    for topology in axes.get("topology", []):
        require_known(with_objects({"topology": topology}, objects)["topology"])
    methods = {name: _method(name, objects) for name in axes.get("method", [None])}
    takes = {name: declared(method) for name, method in methods.items()}
    order = [name for name in dict.fromkeys(["agents", *NAMED_BY, *axes]) if name in axes]
    for values in itertools.product(*(axes[name] for name in order)):
        given = {name: value for name, value in zip(order, values, strict=True) if value is not None}
        options = {name: value for name, value in given.items() if not name.startswith(PARAM)}
        method = given.get("method")
        options["param"] = {name: given[PARAM + name] for name in takes[method] if PARAM + name in given} or None
        cell = _saved(options, objects)
        has_local_steps = methods[method].communicates is not Communicates.ALWAYS
        cell["local_steps"] = (cell["local_steps"] or DEFAULT_LOCAL_STEPS) if has_local_steps else 1
        # Written out, so that a launch of another size can neither take these cells for its own nor change them.
        real = with_objects(cell, objects)
        implied = agents_with_data(real["data"]) or not all(map(is_family, parts_of(real["topology"])))
        yield cell | {"agents": cell["agents"] or (None if implied else default_agents(ranks))}


def _method(name: object, objects: Objects) -> type[AnyMethod]:
    return find_method(cast("str | type[AnyMethod]", objects.get(("method", name), name) or Config.method))


def _saved(options: Options, objects: Objects) -> Options:
    """Options that do not go together still make a cell, which says so when its turn comes."""
    real = with_objects(options, objects)
    try:
        saved = Config.of(real).saved()
    except InputError:
        saved = DEFAULTS | {name: CHECKS[name](value) for name, value in real.items() if value is not None}
    return saved | {name: value for name, value in options.items() if is_object(value)}


def _require_some_use(cells: list[Options], products: list[Axes], objects: Objects) -> None:
    """What fails in every cell is a mistake."""
    methods = {name for axes in products for name in axes.get("method", [None])}
    known = sorted({name for method in methods for name in declared(_method(method, objects))})
    for name in (name.removeprefix(PARAM) for axes in products for name in axes if name.startswith(PARAM)):
        if name not in known:
            cure = f"choose from {', '.join(known)}" if known else "they have none, so drop --param"
            raise InputError(f"no method of this sweep has a parameter {name!r}: {cure}")
    clashes = []
    for cell in cells:
        try:
            Config.of(with_objects(cell, objects))
        except InputError as clash:
            clashes.append(clash)
        else:
            return
    raise clashes[0]
