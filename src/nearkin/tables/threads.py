"""Reading and encoding take no `n_jobs` of their own, so a model hands its own down."""

from collections.abc import Callable
from functools import wraps
from typing import Any, cast

from nearkin.runtime.threads import thread_limit


def within_n_jobs[Method: Callable[..., Any]](method: Method) -> Method:
    """All the work of a call obeys the `n_jobs` of its first argument."""

    @wraps(method)
    def limited(model: Any, /, *arguments: Any, **options: Any) -> Any:
        with thread_limit(model.n_jobs):
            return method(model, *arguments, **options)

    return cast(Method, limited)
