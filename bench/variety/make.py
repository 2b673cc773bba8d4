"""Writes the models of the `variety` suite: python make.py OUT [NAME...]. Each is OUT/variety/NAME, in ONNX's test layout."""
import pathlib
import sys
import warnings

import numpy
import onnx

import networks
import published
import tabular

warnings.filterwarnings("ignore")
out, chosen = pathlib.Path(sys.argv[1]) / "variety", sys.argv[2:]
for name, make in {**networks.CASES, **tabular.CASES, **published.CASES}.items():
    if chosen and name not in chosen:
        continue
    samples = out / name / "test_data_set_0"
    samples.mkdir(parents=True, exist_ok=True)
    numpy.random.seed(1)
    for i, array in enumerate(make(str(out / name / "model.onnx"))):
        onnx.save_tensor(onnx.numpy_helper.from_array(array), str(samples / f"input_{i}.pb"))
    print(name, flush=True)
