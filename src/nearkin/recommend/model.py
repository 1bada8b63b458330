"""Everything that fitting produces. It never changes, so threads share it and no update is half done."""

from dataclasses import asdict, dataclass, replace
from functools import cached_property
from typing import Any

from nearkin.recommend import tuning
from nearkin.recommend.interactions import Interactions
from nearkin.recommend.names import Catalogue
from nearkin.recommend.rankers import Ranker, Workshop
from nearkin.recommend.ratings import Rater
from nearkin.recommend.reading import Habits, Read
from nearkin.recommend.settings import Predicting, Ranking, generator
from nearkin.recommend.similarity import Comparison
from nearkin.runtime.blas import one_blas_thread
from nearkin.storage import State

# Two vectors that cover a whole small table would otherwise have no variance, and so no correlation.
PADDING = 10
DOUBT = 1.0  # So that one shared user is not a perfect match.


@dataclass(frozen=True, eq=False)
class Model:
    read: Read
    ranker: Ranker
    rater: Rater | None
    trials: tuning.Trials

    @classmethod
    def tune(
        cls, read: Read, fixed: tuple[dict[str, Any], dict[str, Any]], seed: Any, n_jobs: int | None
    ) -> Model:
        data, rng = read.data, generator(seed)
        with one_blas_thread():
            sample = tuning.Sample(data, rng)
            ranking, trials = tuning.choose_ranking(sample, fixed[0], n_jobs)
            predicting, more = (
                tuning.choose_predicting(sample, fixed[1], n_jobs) if data.kind == "ratings" else (None, [])
            )
        del sample
        return cls.fit(read, ranking, predicting, trials + more, n_jobs)

    @classmethod
    def fit(
        cls,
        read: Read,
        ranking: Ranking,
        predicting: Predicting | None,
        trials: tuning.Trials,
        n_jobs: int | None,
    ) -> Model:
        with one_blas_thread():
            ranker = Workshop(read.data, n_jobs).fit(ranking)
            return cls(read, ranker, Rater.fit(read.data, predicting, n_jobs) if predicting else None, trials)

    def refitted(self, data: Interactions, titles: dict[str, str], n_jobs: int | None) -> Model:
        read = self.read._replace(data=data, titles=titles)
        return Model.fit(
            read, self.ranker.setting, self.rater.setting if self.rater else None, self.trials, n_jobs
        )

    @property
    def data(self) -> Interactions:
        return self.read.data

    @cached_property
    def catalogue(self) -> Catalogue:
        return Catalogue(self.data.items, self.read.titles)

    @cached_property
    def association(self) -> Comparison:
        """Users compared by the correlation of whole vectors, which discounts what nearly everyone has."""
        strengths = Ranker(self.data, replace(self.ranker.setting, neutral=Ranking.neutral)).strengths
        return Comparison(strengths, strengths.transposed(), "pearson", DOUBT, False, PADDING)

    def to_state(self) -> State:
        return {
            "data": self.data.to_state(),
            "titles": self.read.titles,
            "habits": asdict(self.read.habits),
            "ranking": [asdict(self.ranker.setting), self.ranker.to_state()],
            "predicting": self.rater and [asdict(self.rater.setting), self.rater.to_state()],
            "trials": self.trials,
        }

    @classmethod
    def from_state(cls, state: State) -> Model:
        data, ranking, predicting = (
            Interactions.from_state(state["data"]),
            state["ranking"],
            state["predicting"],
        )
        return cls(
            Read(data, state["titles"], Habits(**state["habits"])),
            Ranker.from_state(data, Ranking(**ranking[0]), ranking[1]),
            predicting and Rater.from_state(data, Predicting(**predicting[0]), predicting[1]),
            state["trials"],
        )
