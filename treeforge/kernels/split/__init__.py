"""Finding a node's best split. `state` describes the parts and how they fit together."""
