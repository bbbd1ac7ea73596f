"""PyTorch code, run on algrad's values: a `TorchFunctionMode` sends each call to a rule."""
