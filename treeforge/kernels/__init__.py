"""All compiled code, written with `treeforge._jit`."""
