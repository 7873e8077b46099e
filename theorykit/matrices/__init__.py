"""Self-consistent systems, linear pencils and spectral laws."""
