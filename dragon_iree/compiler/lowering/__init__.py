"""Step 3: splices the kernels into the StableHLO, and compiles it to a .vmfb with IREE."""
