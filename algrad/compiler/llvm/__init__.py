"""An LLVM IR builder, and the runtime for its code. It knows nothing of algrad's programs."""
