"""What runs share: worked out once, cached, and handed to each trainer whole."""
