"""Between text and token ids. Only a subword tokenizer imports its library, and only once it is used."""
