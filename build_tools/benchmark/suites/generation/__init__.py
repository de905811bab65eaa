"""What a user of a model waits for, from their call to their result."""
