"""The files that widemargin reads: tables, LIBSVM's files, and a model in any format."""
