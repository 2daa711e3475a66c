from gpu.conftest import backend, cuda, why_no_gpu  # noqa: F401
