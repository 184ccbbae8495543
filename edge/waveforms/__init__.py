"""Sound and vibration: from samples to features, and from blocks of samples to rows of them."""
