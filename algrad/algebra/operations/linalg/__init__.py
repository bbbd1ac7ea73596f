"""Operations on stacks of matrices: solving, determinants and factorisations."""
