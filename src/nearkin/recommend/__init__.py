"""Recommending: people like you, also bought, and because you liked."""

from nearkin.recommend.evaluation import Evaluation, evaluate
from nearkin.recommend.recommender import Recommender

__all__ = ["Evaluation", "Recommender", "evaluate"]
