"""Networks of finite width, which know nothing of the formulas."""
