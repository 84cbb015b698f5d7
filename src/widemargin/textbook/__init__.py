"""Two textbook recipes for a support vector machine, under their own names, on the engine."""

from .board import chequerboard
from .free_bias import kernel_svm_rbf, svm_classify, svm_train
from .regularized_bias import kernelGauss, kernelLinear, svmPredict, svmSeparation, svmTrain

__all__ = [
    "chequerboard",
    "kernelGauss",
    "kernelLinear",
    "kernel_svm_rbf",
    "svmPredict",
    "svmSeparation",
    "svmTrain",
    "svm_classify",
    "svm_train",
]
