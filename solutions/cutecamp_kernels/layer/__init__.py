"""What `llama.py` needs beyond the public operators: rotary embeddings, and fusions across them."""
