"""Online SGD, against which the solutions of `tk.ode` are checked."""
