from onnx_models import exported, is_invalid

__all__ = ["exported", "is_invalid"]
