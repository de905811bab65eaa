"""Step 2: from a JAX function to StableHLO, with a marked call for each kernel."""
