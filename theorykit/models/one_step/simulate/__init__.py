"""The networks of Ba et al. (2022) themselves. Nothing here can see a theoretical formula."""
