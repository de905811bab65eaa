"""`dragon-iree serve`: OpenAI's API over one running batch."""
