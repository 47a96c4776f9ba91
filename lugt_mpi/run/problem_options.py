"""The options that decide the problem. One that would have no effect on this kind of problem is refused."""

from collections.abc import Iterable

from lugt_mpi.base.errors import InputError
from lugt_mpi.config import Config, flag_of
from lugt_mpi.data.options import ProblemOptions
from lugt_mpi.network import Group
from lugt_mpi.run.warm_start import read_start

FOR_ANY_PROBLEM = {"problem", "regularizer", "rho", "l1", "constraint", "batch_size", "seed", "x0"}
FOR_MODELS = ("model_loss", "monitor_rows")


def problem_options(config: Config, group: Group) -> ProblemOptions:
    options = ProblemOptions(*(getattr(config, name) for name in ProblemOptions._fields))

    def refuse(names: Iterable[str], reason: str) -> None:
        for name in filter(config.is_set, names):
            raise InputError(f"{flag_of(name)} {reason}")

    if options.model is None:
        refuse(FOR_MODELS, "has no effect without --model")
    if options.is_own:
        refuse(["model"], "does not go with an objective of your own: for a loss of your own, use --model-loss")
        refuse(["reduction", "sampling"], "has no effect on your own objective, which sums and samples its rows itself")
        if options.data is None:
            names = (name for name in options._fields if name not in FOR_ANY_PROBLEM)
            refuse(names, "is for the built-in problems: without --data, your objective brings its own data")
    if not options.batch_size:
        refuse(["sampling"], "has no effect without --batch-size")
    if not options.built_in and config.regularizer is None:
        refuse(["rho"], f"has no effect on your own {'objective' if options.is_own else 'model'} without --regularizer")
    is_warm = group.broadcast(config.x0 is not None)
    return options._replace(x0=group.from_root(lambda: read_start(config.x0)) if is_warm else None)
