"""Step 4: the inputs and expected results that a bundle carries."""
