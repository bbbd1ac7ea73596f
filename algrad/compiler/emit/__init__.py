"""From fused steps to LLVM IR, and from that to a function that Python can call."""
