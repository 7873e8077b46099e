"""The grammar of typed formulas: tokens, names, calls, averages and equations."""
