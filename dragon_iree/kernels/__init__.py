"""Each tile primitive's kernel for each target, and their tile sizes."""
