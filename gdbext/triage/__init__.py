"""Many dumps in, a short list of bugs out."""
