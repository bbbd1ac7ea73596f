"""Code generation: writes LLVM IR for each fused step, and the schedule that runs them."""
