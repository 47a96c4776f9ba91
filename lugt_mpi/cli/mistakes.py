"""What to say about a word on the command line that the command does not take."""

from collections.abc import Collection, Mapping
from difflib import get_close_matches

# What other tools and papers call these, which no spelling would find.
OTHER_NAMES = {
    "--step-size": ("lr", "learning-rate", "gamma", "step"),
    "--rounds": ("epochs", "iterations", "iters", "max-iter", "max-iters", "maxiter", "steps"),
    "--agents": ("n", "np", "nodes", "workers", "clients", "num-nodes", "num-workers", "num-clients"),
    "--topology": ("graph", "network"),
    "--method": ("algorithm", "algo", "optimizer", "solver"),
    "--local-steps": ("tau", "local-updates", "local-epochs"),
    "--data": ("dataset", "input", "file"),
    "--out": ("o", "output", "output-dir", "save", "dir"),
    "--rho": ("lambda", "weight-decay", "l2"),
    "--tol": ("eps", "epsilon", "tolerance"),
    "--param": ("momentum", "beta", "penalty"),
    "--ranks-per-run": ("j", "jobs", "n-jobs", "parallel", "processes"),
}
NEAR = 0.75  # difflib's own 0.6 offers --tol for --foo


def cure_for(word: str, command: str, flags: Mapping[str, Collection[str]]) -> str:
    """`flags` are those of each command."""
    flag, listing = word.split("=")[0], f"`python -m lugt_mpi {command} --help` lists its options"
    if not flag.startswith("-") or flag[1:2].isdigit():
        return "for several values of an option, use `sweep`" if command == "run" else listing
    bare = flag.lstrip("-").replace("_", "-").lower()
    meant = next((name for name, others in OTHER_NAMES.items() if bare in others), f"--{bare}")
    if meant in flags[command]:
        return f"did you mean {meant}?"
    if takers := [other for other in flags if meant in flags[other]]:
        return f"{meant} is for {', '.join(f'`{other}`' for other in takers)}; {listing}"
    near = get_close_matches(meant, flags[command], n=1, cutoff=NEAR)
    near = near or [name for name in flags[command] if len(bare) > 2 and bare in name][:3]
    return f"did you mean {' or '.join(near)}?" if near else listing
