"""Values that a neural network learns, returned as a table. PyTorch and Lightning are imported only for training."""

from learning.neural.fitting import TrainingResult, evaluate, require_extra, transfer

__all__ = ["TrainingResult", "evaluate", "require_extra", "transfer"]
