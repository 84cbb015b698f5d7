"""The stated limits. Input past one of them is refused before any long work."""

MAX_CLASSES = 2_000
MAX_FEATURES = 2**31 - 2
MAX_CATEGORIES = 256  # Features for one text column; its rarer values are encoded as zeros.
MAX_LINE_CHARACTERS = 2**26  # in LIBSVM text
MAX_MODEL_BYTES = 2**35
MAX_MODEL_DESCRIPTION_BYTES = 2**26  # the JSON in a model file
