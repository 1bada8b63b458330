"""Predict a class or a number from the nearest rows."""

from nearkin.predict.base import Predictor
from nearkin.predict.classifier import Classifier
from nearkin.predict.regressor import Regressor

__all__ = ["Classifier", "Predictor", "Regressor"]
