"""Great-circle distance in kilometres, between rows of latitude and longitude in degrees."""

import math
import re
from typing import Any

import numpy as np

from nearkin.metrics.base import Axioms, Role
from nearkin.metrics.columnar import Columnar
from nearkin.metrics.inputs import rows_a_chunk
from nearkin.metrics.points import Dense, Points
from nearkin.metrics.rules import Squares
from nearkin.runtime.errors import InputError
from nearkin.runtime.kernels import kernel, method
from nearkin.runtime.threads import run_chunks

EARTH_RADIUS = 6371.0088  # The mean radius.


def is_longitude_first(names: list[str]) -> bool:
    first, second = (name.casefold() for name in names)
    return bool(
        re.search(r"(?<![a-z])(lon|lng)|longitude", first) or re.search(r"(?<![a-z])lat|latitude", second)
    )


class Arc(Squares):
    """The arc over the chord between two points on the unit sphere."""

    @method
    def complete(self, total: float, points: Any, row: int, queries: Any, q: int) -> float:
        return 2 * EARTH_RADIUS * math.asin(min(math.sqrt(total) / 2, 1.0))

    @method
    def reach(self, distance: float) -> float:
        angle = distance / EARTH_RADIUS
        # A short chord is hardly shorter than its arc, so the sine can be spared.
        return angle if angle < 0.1 else 2 * math.sin(min(angle, math.pi) / 2)


@kernel
def _onto_sphere(degrees: np.ndarray, out: np.ndarray) -> None:
    for row in range(len(degrees)):
        latitude, longitude = degrees[row, 0], degrees[row, 1]
        # One place gets one point: 180 east is 180 west, and a pole has no longitude.
        longitude -= 360 * math.floor((longitude + 180) / 360)
        ring = 0.0 if abs(latitude) == 90 else math.cos(math.radians(latitude))
        out[row, 0] = ring * math.cos(math.radians(longitude))
        out[row, 1] = ring * math.sin(math.radians(longitude))
        out[row, 2] = math.sin(math.radians(latitude))


class Haversine(Columnar):
    name = "haversine"
    options = ()
    is_norm = True
    takes_sparse = False

    @property
    def axioms(self) -> Axioms:
        return Axioms()

    def place(self, points: Points, role: Role) -> Points:
        if self.n_columns != 2:
            raise InputError(
                f"The metric 'haversine' compares latitude and longitude, but the {role.name} have "
                f"{self.n_columns} columns. Give just those two, or use metric='euclidean'."
            )
        degrees = points.placed()
        if self.names and is_longitude_first(self.names):
            degrees = degrees[:, ::-1].copy()
        for row, column in np.argwhere(np.abs(degrees) > (90, 360)):
            raise InputError(
                f"Row {row} of the {role.name} has the {('latitude', 'longitude')[column]} "
                f"{degrees[row, column]:g}. Give degrees, latitude first, or use metric='euclidean'."
            )
        out = np.empty((len(degrees), 3))
        run_chunks(lambda a, b: _onto_sphere(degrees[a:b], out[a:b]), len(out), rows_a_chunk(16), role.n_jobs)
        return Dense(out)

    def rule(self) -> Any:
        return Arc(np.ones(3), 2.0)
