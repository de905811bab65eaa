"""The projection into the latents, with its options, and the way back from them."""
