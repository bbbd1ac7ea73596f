"""The machinery of `ag.check`: a judge of sizes, an interpreter that watches, and the costs."""
