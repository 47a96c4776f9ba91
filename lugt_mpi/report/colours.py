"""Colours. A method has the same one in every report."""

import zlib
from collections.abc import Sequence

from matplotlib import colormaps
from matplotlib.colors import to_hex

from lugt_mpi.report.names import method_name

COLOURS = ("#0072B2", "#D55E00", "#009E73", "#CC79A7", "#000000", "#E69F00", "#56B4E9")  # Okabe and Ito's
# The methods that are compared most often have those seven. Others that tend to meet are far apart in hue.
OF_METHODS = {
    "lu-gt": "#0072B2",
    "k-gt": "#D55E00",
    "led": "#009E73",
    "local-dgd": "#CC79A7",
    "extra": "#000000",
    "scaffnew": "#E69F00",
    "diging": "#56B4E9",
    "exact-diffusion": "#7B2FBE",
    "dgd": "#8C8C8C",
    "atc-gt": "#1B2A80",
    "nids": "#8FA800",
    "next": "#8B4513",
    "push-pull": "#E0218A",
    "local-gd": "#005A5A",
    "scaffold": "#A50F2D",
    "fedlin": "#9C8CF0",
    "s-local-gd": "#B59A6A",
    "newton": "#F0262E",
    "apapc": "#2E6B0E",
    "heavy-ball": "#00BFC4",
    "admm": "#6B1F55",
    "lt-admm": "#FF8C7A",
    "dsgd-momentum": "#5C5417",
    "quasi-global-momentum": "#2F4BFF",
    "momentum-tracking": "#2DC937",
}
SPARE = ("#D61FE0", "#4A5568", "#C9BE00", "#F78AE8", "#7FBF8E", "#4D1A00", "#3A0CA3", "#9A5B5B")  # for users' methods


def method_colours(methods: Sequence[str]) -> list[str]:
    """No two alike. A user's method gets a spare colour by its name, or the next if that is taken."""
    spare = [*SPARE, *ramp(len(methods), "turbo")]
    colours: list[str] = []
    for method in methods:
        first = zlib.crc32(method_name(method).encode()) % len(SPARE)
        wishes = [OF_METHODS.get(method), *SPARE[first:], *spare]
        colours.append(next(colour for colour in wishes if colour and colour not in colours))
    return colours


def palette(count: int, ordered: bool) -> Sequence[str]:
    """Values that have an order go from dark to light."""
    if ordered and count > 2:
        return ramp(count, "plasma")
    return list(OF_METHODS.values())[:count] if count <= len(OF_METHODS) else ramp(count, "turbo")


def ramp(count: int, name: str) -> list[str]:
    lightest = 0.82  # yellow is lost on white paper
    return [to_hex(colormaps[name](lightest * index / max(1, count - 1))) for index in range(count)]
