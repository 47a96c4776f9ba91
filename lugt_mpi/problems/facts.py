"""What is known about a problem before any method runs on it. The same on all ranks, and saved with the result."""

from dataclasses import dataclass, field


@dataclass(kw_only=True)
class Origin:
    """Of the data term."""

    name: str
    reduction: str | None = None
    rows: int | None = None  # None for a user's objective that brings its own
    test_rows: int = 0
    agents_without_rows: int = 0
    sparse: bool = False
    classes: list[float | str] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)  # on what was read, as sentences
    digest: str | None = None  # of the rows as read
    feature_shift: list[float] | None = None
    feature_scale: list[float] | None = None
    offset: float = 0.0  # the largest mean of a dense column, in its standard deviations
    entries_per_gradient: int | None = None  # of all the agents, unless they keep AᵀA
    noisy: bool = False  # a user's objective differs from call to call
    single_precision: bool = False
    users_code: bool = False  # an objective or a model
    model_digest: str | None = None  # of a PyTorch module's layers and first weights
    monitored_rows: int | None = None  # on which a module's f is measured

    @property
    def built_in(self) -> bool:
        return self.rows is not None and not self.users_code


@dataclass(kw_only=True)
class ProblemFacts(Origin):
    dim: int
    regularizer: str
    rho: float
    proximal: str | None = None  # in words
    smoothness: float  # the largest of the agents' L
    mean_smoothness: float
    zeta_0: float  # Σ ‖∇f_i(x⁰) − ∇f(x⁰)‖²
    initial_objective: float
    initial_stationarity: float
    start_digest: str | None = None  # of --x0
    usual_stationarity: float = 0.0  # with --x0, at the start that the run would have had without it
