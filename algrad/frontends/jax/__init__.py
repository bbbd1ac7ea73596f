"""JAX code, run on algrad's values: it is traced to a jaxpr, which is then interpreted."""
