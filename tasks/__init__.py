"""The actors, the sweeps and the producer."""
