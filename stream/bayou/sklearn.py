"""The scikit-learn estimator. It needs the extra `sklearn`."""

from bayou_core.estimator import BayesianNBClassifier

__all__ = ["BayesianNBClassifier"]
