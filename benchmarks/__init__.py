"""Run each as `python -m benchmarks.NAME`, or all with `make benchmarks`. See docs/speed.md."""
