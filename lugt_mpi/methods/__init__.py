"""The update rules: mathematics on arrays, with no MPI and no printing."""

from lugt_mpi.base import plugins
from lugt_mpi.base.errors import InputError, unknown
from lugt_mpi.methods.admm import ADMM, LTADMM
from lugt_mpi.methods.apapc import APAPC
from lugt_mpi.methods.base import AnyMethod, Communicates, Method, Needs
from lugt_mpi.methods.calls import Grad, Mix
from lugt_mpi.methods.constants import Constants, derived
from lugt_mpi.methods.dgd import DGD, LocalDGD, LocalGD
from lugt_mpi.methods.diging import DIGing
from lugt_mpi.methods.extra import EXTRA
from lugt_mpi.methods.fedlin import FedLin, SLocalGD
from lugt_mpi.methods.heavy_ball import HeavyBall
from lugt_mpi.methods.k_gt import KGT, NEXT, PushPull, Scaffold
from lugt_mpi.methods.led import LED, NIDS, ExactDiffusion, Scaffnew
from lugt_mpi.methods.lu_gt import ATCGT, LUGT
from lugt_mpi.methods.momentum import DSGDMomentum, MomentumTracking, QuasiGlobalMomentum
from lugt_mpi.methods.newton import Newton
from lugt_mpi.methods.parameters import tuned
from lugt_mpi.methods.wrappers import Wrapper

__all__ = [
    "LUGT",
    "METHODS",
    "AnyMethod",
    "Communicates",
    "Constants",
    "Grad",
    "Method",
    "Mix",
    "Needs",
    "Wrapper",
    "derived",
    "find_method",
    "tuned",
]

METHODS: dict[str, type[AnyMethod]] = {
    "lu-gt": LUGT,
    "atc-gt": ATCGT,
    "diging": DIGing,
    "next": NEXT,
    "dgd": DGD,
    "local-dgd": LocalDGD,
    "extra": EXTRA,
    "exact-diffusion": ExactDiffusion,
    "nids": NIDS,
    "k-gt": KGT,
    "led": LED,
    "scaffnew": Scaffnew,
    "push-pull": PushPull,
    "local-gd": LocalGD,
    "scaffold": Scaffold,
    "fedlin": FedLin,
    "s-local-gd": SLocalGD,
    "apapc": APAPC,
    "heavy-ball": HeavyBall,
    "newton": Newton,
    "admm": ADMM,
    "lt-admm": LTADMM,
    "dsgd-momentum": DSGDMomentum,
    "quasi-global-momentum": QuasiGlobalMomentum,
    "momentum-tracking": MomentumTracking,
}


def find_method(method: str | type[AnyMethod]) -> type[AnyMethod]:
    """The class for a name, for `file.py:name`, or the class itself."""
    if isinstance(method, str) and ":" not in method:
        if method not in METHODS:
            raise unknown("method", method, METHODS, ", or give your own as file.py:name")
        return METHODS[method]
    found = plugins.load(method) if isinstance(method, str) else method
    if not (isinstance(found, type) and issubclass(found, Method)):
        raise InputError(f"{method} is not a method: derive it from lugt_mpi.methods.Method")
    if found.init is Method.init or found.communicate is Method.communicate:
        raise InputError(f"{method} must define init(x, grad, mix) and communicate(state, grad, mix)")
    return found
