def array_form(expr, variables, covariance, names):
    from theorykit.gaussian.node import Expectation
    from theorykit.numerics.nodes import Node

    return Node.array_form(Expectation(expr, variables, covariance), names)
