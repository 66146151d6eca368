"""Runs an exported CartPole agent with ONNX Runtime alone: no Qwell, and no JAX.

qwell train CartPole-v1 --out runs/pole
qwell export runs/pole --to pole.onnx
python examples/onnx_runtime.py pole.onnx
"""

import os
import sys

os.environ.setdefault("ORT_DISABLE_TELEMETRY", "1")  # read when ONNX Runtime starts

import numpy as np
import onnxruntime

falling_left_and_right = np.float32([[0, 0, -0.05, -0.5], [0, 0, 0.05, 0.5]])

session = onnxruntime.InferenceSession(sys.argv[1])
q_values, actions = session.run(["q_values", "action"], {"observation": falling_left_and_right})
print(q_values)
print("actions:", *actions)
