"""What the models are made of. Sequences are packed: only real tokens are stored and computed."""
