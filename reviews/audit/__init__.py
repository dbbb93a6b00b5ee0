"""The log: its one writer, its Merkle tree, its export and its verifier."""
