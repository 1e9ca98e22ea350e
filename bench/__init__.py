"""treeforge against its peers: `python -m bench` measures, `python -m bench.report` publishes."""
