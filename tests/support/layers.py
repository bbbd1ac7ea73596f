"""The parts of the package. Each imports only from its own row and those above it."""

LAYERS = [
    ["introspection", "packages"],
    ["errors", "atomic"],
    ["shapes"],
    ["algebra"],
    ["backends"],
    ["control"],
    ["numpy", "math", "compiler", "symbolic"],
    ["solvers"],
    ["scipy"],
    ["tables"],
    ["transforms"],
    ["tensors", "torch_spellings"],
    ["frontends"],
    ["checks"],
    ["nn", "display"],
]
