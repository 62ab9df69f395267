"""Training, evaluation and ONNX export of the crackwatch models."""
