"""The tools that build the documentation site. `make docs` runs them."""
