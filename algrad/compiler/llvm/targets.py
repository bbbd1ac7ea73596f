"""The processor that code is generated for.

>>> host().lanes(64) == host().vector_bytes // 8
True
"""

from dataclasses import dataclass
from functools import cache

import llvmlite.binding as llvm

LLVM_VERSION: int = llvm.llvm_version_info[0]


@dataclass(frozen=True)
class Target:
    """A processor of this machine's family, in LLVM's words (`"+avx2,-avx512f"`)."""

    triple: str
    cpu: str
    features: str

    def has(self, feature: str) -> bool:
        """Whether the processor has a feature, by LLVM's name for it."""
        return f",+{feature}," in f",{self.features},"

    @property
    def is_arm(self) -> bool:
        """Whether this is a 64-bit ARM processor, which always has NEON."""
        return self.triple.startswith(("aarch64", "arm64"))

    @property
    def vector_bytes(self) -> int:
        """The width of a vector register."""
        return 64 if self.has("avx512f") else 32 if self.has("avx") else 16

    @property
    def vector_registers(self) -> int:
        """How many vector registers there are."""
        return 32 if self.is_arm or self.has("avx512f") else 16

    @property
    def has_fma(self) -> bool:
        """Whether `fma` rounds once. Elsewhere it is a product and then a sum."""
        return self.is_arm or self.has("fma")

    def lanes(self, bits: int) -> int:
        """How many elements of this many bits fill a vector register."""
        return 8 * self.vector_bytes // bits


@cache
def host() -> Target:
    """The processor of this machine."""
    try:
        features = llvm.get_host_cpu_features().flatten()
    except RuntimeError:  # Older LLVMs cannot ask on some systems, and then go by the CPU's name.
        features = ""
    return Target(llvm.get_process_triple(), llvm.get_host_cpu_name(), features)


def runnable() -> dict[str, Target]:
    """The host, and the older processors whose code it can run: for tests and benchmarks."""
    triple, targets = host().triple, {"host": host()}
    if host().has("avx512f"):
        targets["avx2"] = Target(triple, "haswell", "+sse4.1,+avx,+avx2,+fma")
    if host().has("avx"):
        targets["sse2"] = Target(triple, "x86-64", "")
    return targets
