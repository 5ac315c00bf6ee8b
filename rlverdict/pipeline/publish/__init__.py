"""Writing a check's outputs to the store, and announcing them."""
