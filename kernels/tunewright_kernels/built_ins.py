"""Where each built-in template registers. It imports little, so that a shell completes names at once."""

from collections.abc import Mapping
from pkgutil import resolve_name
from typing import Any, NamedTuple


class BuiltIn(NamedTuple):
    path: str
    """MODULE:NAME of the class or function that makes it."""
    summary: str
    fixed: Mapping[str, Any] = {}
    """The settings that its name decides."""

    def maker(self) -> Any:
        return resolve_name(self.path)


_GEMM = "tunewright_kernels.templates.gemm:gemm_template"
_STREAMING = "tunewright_kernels.templates.streaming"

BUILT_IN_TEMPLATES = {
    "gemm": BuiltIn(_GEMM, "The matrix product C = A B, in the layout that you set."),
    "gemm_nn": BuiltIn(_GEMM, "gemm, with A stored m x k and B stored k x n.", {"layout": "nn"}),
    "gemm_nt": BuiltIn(_GEMM, "gemm, with B stored transposed.", {"layout": "nt"}),
    "gemm_tn": BuiltIn(_GEMM, "gemm, with A stored transposed.", {"layout": "tn"}),
    "gemm_tt": BuiltIn(_GEMM, "gemm, with A and B stored transposed.", {"layout": "tt"}),
    "elementwise_1d": BuiltIn(f"{_STREAMING}:Elementwise1D", "alpha x + beta y, for vectors of length n."),
    "reduce_1d": BuiltIn(f"{_STREAMING}:Reduce1D", "The dot product of two vectors of length n."),
    "elementwise_2d": BuiltIn(f"{_STREAMING}:Elementwise2D", "alpha x + beta y, for m x n matrices."),
    "reduce_2d_rows": BuiltIn(f"{_STREAMING}:Reduce2DRows", "A @ x, for A of shape (m, n)."),
    "reduce_2d_cols": BuiltIn(f"{_STREAMING}:Reduce2DCols", "A.T @ x, for A of shape (n, m)."),
    "fill": BuiltIn(f"{_STREAMING}:Fill", "Sets every element of a vector of length n."),
    "sum_1d": BuiltIn(f"{_STREAMING}:Sum1D", "The sum of a vector of length n."),
}


def templates_in(package: str) -> list[Any]:
    """The built-in templates of that package, with their default settings."""
    return [
        each.maker()(**each.fixed) for each in BUILT_IN_TEMPLATES.values() if each.path.startswith(package)
    ]
