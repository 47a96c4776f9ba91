"""What the engine's parts work on: the agents, their objective and their network, as one rank holds them."""

from dataclasses import dataclass

from lugt_mpi.base.arrays import block_bounds
from lugt_mpi.engine.effort import Effort
from lugt_mpi.network import Group
from lugt_mpi.network.layers import Layers
from lugt_mpi.problems.objective import Objective


@dataclass(frozen=True)
class System:
    group: Group
    agents: int
    objective: Objective
    layers: Layers
    seed: int
    effort: Effort

    @property
    def own(self) -> range:
        return own_agents(self.group, self.agents)

    @property
    def numbers_per_rank(self) -> int:
        """In one vector of the state, on the rank with the most agents."""
        return -(-self.agents // self.group.size) * self.objective.term.dim


def own_agents(group: Group, agents: int) -> range:
    first, end = block_bounds(agents, group.size)[group.rank : group.rank + 2].tolist()
    return range(first, end)
