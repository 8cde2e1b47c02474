"""Small language models with seeded random weights, and the exporters that people use on them."""
