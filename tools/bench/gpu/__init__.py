"""margay beside its peers on a GPU. tools/gpu-check runs this as `python -m bench.gpu`."""
