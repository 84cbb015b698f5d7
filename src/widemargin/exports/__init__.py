"""A model in a form that other programs run: C, ONNX or LIBSVM's."""
