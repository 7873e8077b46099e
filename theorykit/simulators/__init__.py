"""Simulators that belong to no single paper. Nothing here can see a theoretical formula."""
