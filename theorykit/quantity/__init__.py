"""The Quantity type, and the definitions behind it."""
