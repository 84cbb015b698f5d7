"""Stand-ins for LIBSVM's svm-train and svm-predict."""
