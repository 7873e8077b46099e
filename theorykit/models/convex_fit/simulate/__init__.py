"""Real convex fits. Nothing here knows the equations of the limit."""
