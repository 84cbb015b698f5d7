"""The stated limits. Input past one of them is refused before any long work."""

MAX_CLASSES = 2_000
MAX_FEATURES = 2**31 - 2
MAX_STANDARDIZED_FEATURES = 2**25  # of sparse rows; each has a mean and a deviation, used or not
MAX_CATEGORIES = 256  # Features for one text column; its rarer values are encoded as zeros.
MAX_LINE_CHARACTERS = 2**26  # in LIBSVM text
MAX_MODEL_BYTES = 2**35
MAX_MODEL_DESCRIPTION_BYTES = 2**26  # the JSON in a model file
MAX_EXPORT_NUMBERS = 2**27  # 1 GiB; an ONNX file and a C program's static data both end at 2 GiB
MAX_EXPORT_STACK = 2**22  # bytes of stack for one call of exported C
MAX_WEIGHT = 1e100
MAX_SEARCH_CELLS = 100_000  # combinations of settings in one search
