"""The layer of the BDH model, which training, prefill and decode all run."""
