"""Operations that hold functions: loops, branches, checkpoints and custom rules."""
