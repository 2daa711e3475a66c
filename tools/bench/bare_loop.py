"""ONNX Runtime alone: `MODEL BATCH THREADS IMAGES` prints the images a second."""

import sys
import time

import numpy as np
import onnxruntime


def main(model: str, batch: int, threads: int, images: int) -> None:
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = threads
    session = onnxruntime.InferenceSession(model, options)
    pictures = np.random.default_rng(1).standard_normal((batch, 3, 224, 224), np.float32)
    binding = session.io_binding()
    binding.bind_cpu_input("image", pictures)
    binding.bind_output("scores")
    for _ in range(2):
        session.run_with_iobinding(binding)
    runs, began = -(-images // batch), time.perf_counter()
    for _ in range(runs):
        session.run_with_iobinding(binding)
    print(runs * batch / (time.perf_counter() - began))


if __name__ == "__main__":
    main(sys.argv[1], *map(int, sys.argv[2:]))
