"""The second textbook recipe: tell a disc from its surroundings, in very unequal units."""

import numpy as np

from widemargin.textbook import svm_classify, svm_train

points = np.random.default_rng(0).uniform(-1, 1, (1000, 2))
y = np.where(np.hypot(points[:, :1], points[:, 1:]) < 0.7, 1, -1)
X = points * [1000, 0.01] + [5000, 3]

SVM = svm_train(X[:500], y[:500], 1, 1000)
print(f"Support vectors: {len(SVM['support_vector'])}")
print(f"Fresh data: {100 * np.mean(svm_classify(X[500:], SVM) == y[500:]):5.2f}% correct")
