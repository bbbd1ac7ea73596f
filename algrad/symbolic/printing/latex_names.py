"""The LaTeX for a Python identifier: `lam` is a Greek letter, and `x_hat` has a hat."""

from __future__ import annotations

import re
import unicodedata
from collections.abc import Iterable

_LOWER = """alpha beta gamma delta epsilon zeta eta theta iota kappa lambda mu nu xi pi rho sigma
    tau upsilon phi chi psi omega varepsilon varphi vartheta ell hbar"""
_UPPER = "Gamma Delta Theta Lambda Xi Pi Sigma Upsilon Phi Psi Omega"
_LETTERS = {name: rf"\{name}" for name in (*_LOWER.split(), *_UPPER.split())}
_LETTERS |= dict.fromkeys(("lam", "lamb", "lambd", "lamda", "lmbda"), r"\lambda")
_LETTERS |= {"Lam": r"\Lambda", "Lamda": r"\Lambda", "eps": r"\epsilon"}
_ACCENTS = "ddot", "dot", "hat", "bar", "tilde"
_ESCAPES = {
    **{c: rf"\{c}" for c in "#$%&_{} "},
    **{"\\": r"\backslash{}", "^": r"\hat{}", "~": r"\sim{}"},
}


def as_word(text: str, font: str = "mathrm") -> str:
    """Any text in upright letters, with nothing in it that LaTeX would obey."""
    escaped = "".join(_ESCAPES.get(c, c) for c in " ".join(text.split()))
    return rf"\{font}{{{escaped}}}"


def _letter(name: str) -> str | None:
    """The one letter that `name` spells, perhaps under an accent, or None."""
    title = unicodedata.name(name, "") if len(name) == 1 else ""
    if greek := re.match(r"GREEK (\w+) LETTER (\w+)$", title):
        return _LETTERS.get(greek[2].lower() if greek[1] == "SMALL" else greek[2].title(), name)
    if len(name) == 1 and name.isalpha():
        return name
    for accent in _ACCENTS if name not in _LETTERS else ():
        if name.endswith(accent) and (letter := _letter(name.removesuffix(accent))):
            return rf"\{accent}{{{letter}}}"
    return _LETTERS.get(name)


def latex_name(name: str) -> str:
    r"""A letter with its accents and subscripts, or else an upright word.

    >>> print(*map(latex_name, ["lam", "W1", "x_hat", "w_true", "design_matrix"]))
    \lambda W_{1} \hat{x} w_{\mathrm{true}} \mathrm{design\_matrix}
    """
    head, *rest = re.findall(r"[^\d_]+|\d+", name) or [name]
    if (letter := _letter(head)) is None or name.startswith("_"):
        is_numbered = len(rest) == 1 and rest[0].isdigit()
        return f"{as_word(head)}_{{{rest[0]}}}" if is_numbered else as_word(name)
    subscripts = []
    for part in rest:
        if part in _ACCENTS:
            letter = rf"\{part}{{{letter}}}"
        else:
            subscripts.append(part if part.isdigit() else _letter(part) or as_word(part))
    return f"{letter}_{{{','.join(subscripts)}}}" if subscripts else letter


def distinct_names(names: Iterable[str], reserved: Iterable[str]) -> dict[str, str]:
    """The LaTeX of each name. One that would look like another is spelled out as a word."""
    found, taken = {}, set(reserved)
    for name in sorted(names, key=lambda name: (len(name), name)):
        tries = latex_name(name), as_word(name), as_word(name, "mathtt")
        found[name] = next((text for text in tries if text not in taken), tries[-1])
        taken.add(found[name])
    return found
