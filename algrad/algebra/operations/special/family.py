"""What the special functions share."""

from algrad.algebra.arraytype import Data, Namespace
from algrad.algebra.operation import Elementwise
from algrad.errors import UnsupportedError


class Special(Elementwise):
    """The function of `scipy.special` that has the operation's name."""

    def evaluate(self, xp: Namespace, *args: Data) -> Data:
        from scipy import special

        y = getattr(special, self.name)(*args)
        return y if xp.__name__ == "numpy" else xp.asarray(y)

    def _no_derivative_in(self, parameter: str) -> Exception:
        return UnsupportedError(
            f"algrad has no derivative of scipy.special.{self.name} in its {parameter}",
            "Keep that argument constant, or define the derivative in an ag.Operation.",
        )
