"""Times our bundles beside their peers. `python -m build_tools.benchmark --help`"""
