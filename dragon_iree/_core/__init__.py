"""What every part shares: errors, dtypes, shapes and the model's config. It needs only NumPy."""
