"""Give each rank its agents' objectives, and agree on what all agents must share."""

from lugt_mpi.loading.problem import Problem, agents_in_data, load_problem, problem_key

__all__ = ["Problem", "agents_in_data", "load_problem", "problem_key"]
