"""The processes: each module wires the layers together and runs one."""
