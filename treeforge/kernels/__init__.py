"""All compiled code. `jit` says how it is compiled, `memory` how it sees Python's data."""
