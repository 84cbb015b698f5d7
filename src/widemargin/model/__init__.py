"""The trained model: its fields, its predictor, its file and its capsule."""
