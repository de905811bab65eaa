"""The kernels. `registry` says which one serves a primitive on a target."""
