"""The Triton kernels. Upper-case arguments are fixed at build time, except the sizes B and T.

`bh` is b * H + h. A stream's own index is `bh // share`: `share` is H where the heads share one
stream, and 1 where each has its own.
"""
