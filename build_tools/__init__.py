"""Set-up, the benchmark against peers, and the tile tuner."""
