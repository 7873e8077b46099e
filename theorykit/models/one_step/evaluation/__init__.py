"""Runs one set of formulas on SymPy expressions, Decimals and arrays, limits included.

The formulas add, multiply and divide positive numbers, and subtract only through
`Theory.compare`. So nothing cancels, and a limit is found by keeping leading terms.
"""
