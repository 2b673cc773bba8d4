"""Uses a server through NVIDIA's tritonclient, and prints what it saw as JSON: python client.py HOST:PORT"""

import json
import sys

import numpy as np
import tritonclient.http as triton
from tritonclient.utils import InferenceServerException, np_to_triton_dtype

client = triton.InferenceServerClient(sys.argv[1], concurrency=4)


def inputs_of(array, binary=True):
    tensor = triton.InferInput("x", list(array.shape), np_to_triton_dtype(array.dtype))
    return [tensor.set_data_from_numpy(array, binary_data=binary)]


def echo(model, array, binary, **options):
    outputs = [triton.InferRequestedOutput("x_out", binary_data=binary)]
    result = client.infer(model, inputs_of(array, binary), outputs=outputs, **options).as_numpy("x_out")
    return [x.decode() if isinstance(x, bytes) else x for x in result.tolist()]


def refusal(call):
    try:
        call()
    except InferenceServerException as error:
        return [error.status(), error.message()]


floats = np.array([0.5, -2], np.float32)
pending = [client.async_infer("batched", inputs_of(np.array([i], np.float32))) for i in range(4)]
seen = {
    "batched": [each.get_result().as_numpy("x_out").tolist() for each in pending],
    "health": [client.is_server_live(), client.is_server_ready(), client.is_model_ready("float32", "1")],
    "absent": client.is_model_ready("absent"),
    "extensions": client.get_server_metadata()["extensions"],
    "inputs": client.get_model_metadata("int64")["inputs"],
    "id": client.infer("float32", inputs_of(floats), request_id="r1").get_response()["id"],
    "float32": [echo("float32", floats, binary) for binary in (True, False)],
    "float16": echo("float16", floats.astype(np.float16), True),
    "int64": [[str(x) for x in echo("int64", np.array([2**62 + 1], np.int64), True)], echo("int64", np.array([-3]), False)],
    "bool": [echo("bool", np.array([True, False]), binary) for binary in (True, False)],
    "string": [echo("string", np.array(["naïve".encode(), b""], object), binary) for binary in (True, False)],
    "compressed": [
        echo("float32", floats, True, request_compression_algorithm=way, response_compression_algorithm=way)
        for way in ("gzip", "deflate")
    ],
    "wrongType": refusal(lambda: client.infer("int64", inputs_of(floats))),
    "noModel": refusal(lambda: client.infer("absent", inputs_of(floats))),
    "tooLarge": refusal(lambda: client.infer("float32", inputs_of(np.zeros(2**22, np.float32)))),
}
print(json.dumps(seen))
