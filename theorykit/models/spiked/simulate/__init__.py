"""The data and learners of Ba et al. (2023). Nothing here can see a theoretical formula."""
