"""The machinery of `ag.check`: a shape environment, an interpreter, lints and cost counts."""
