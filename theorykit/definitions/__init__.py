"""What stands behind a Quantity: formulas with their simulations, and the calculus on them."""
