"""What needs Triton's own client package: `request BODY MESSAGE`, and `successes`."""

import struct
import sys
from pathlib import Path

import grpc
from tritonclient.grpc import service_pb2, service_pb2_grpc


def main(action: str, *files: str) -> None:
    server = service_pb2_grpc.GRPCInferenceServiceStub(grpc.insecure_channel("127.0.0.1:8001"))
    if action == "successes":
        (model,) = server.ModelStatistics(service_pb2.ModelStatisticsRequest(name="model")).model_stats
        print(model.inference_stats.success.count)
        return
    # It writes the gRPC message that carries a body, and prints the answer to it in hex.
    body, message = map(Path, files)
    request = service_pb2.ModelInferRequest(model_name="model", raw_input_contents=[body.read_bytes()])
    request.inputs.add(name="x", datatype="FP32", shape=[1, body.stat().st_size // 4])
    message.write_bytes(struct.pack(">BI", 0, request.ByteSize()) + request.SerializeToString())
    print(server.ModelInfer(request).raw_output_contents[0].hex())


if __name__ == "__main__":
    main(*sys.argv[1:])
