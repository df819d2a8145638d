"""Livegate's rules as a pure library: no I/O and no clock."""
