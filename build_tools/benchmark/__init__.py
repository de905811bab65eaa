"""Times our bundles beside their peers on a CUDA card. `python -m build_tools.benchmark --help`"""
