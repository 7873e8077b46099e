"""What stands behind a Spectrum: its Stieltjes transform, means, edges and spikes."""
