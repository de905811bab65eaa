"""The linear attention, in its chunkwise form."""
