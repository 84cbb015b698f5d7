"""The first textbook recipe: train on the chequerboard, and map the result in characters."""

from widemargin.textbook import chequerboard, kernelGauss, svmPredict, svmSeparation, svmTrain

data, knowns = chequerboard(points=20, spread=0.05, seed=0)
params = (0.1,)

supports, steps, kernelArray = svmTrain(knowns, data, kernelGauss, params)
print(f"Known data: {svmSeparation(knowns, supports, kernelArray):5.2f}% correct")

for y in range(22, 1, -1):
    queries = [(x / 48, y / 24) for x in range(4, 45)]
    values = [svmPredict(query, data, knowns, supports, kernelGauss, params) for query in queries]
    print("".join("#" if value > 0 else "." for value in values))
