"""Keep NumPy's matrix products on the calling thread.

BLAS threads would ignore `n_jobs`, spin on the cores that our own threads need next, and make the
last digits depend on the machine. The limit is the whole process's, so it lasts while any thread wants it.
"""

import os
import threading
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from functools import cache

from threadpoolctl import ThreadpoolController

_controller = cache(ThreadpoolController)
_lock = threading.RLock()
_limit = ExitStack()
_users = 0

if hasattr(os, "register_at_fork"):
    os.register_at_fork(before=_lock.acquire, after_in_parent=_lock.release, after_in_child=_lock.release)


@contextmanager
def one_blas_thread() -> Iterator[None]:
    global _users
    with _lock:
        if not _users:
            _limit.enter_context(_controller().limit(limits=1, user_api="blas"))
        _users += 1
    try:
        yield
    finally:
        with _lock:
            _users -= 1
            if not _users:
                _limit.close()
