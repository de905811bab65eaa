"""Times the whole model beside streaming PyTorch and JAX models."""
