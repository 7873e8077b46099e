"""Estimates, verdicts and simulators. Nothing here can see a theoretical formula."""
