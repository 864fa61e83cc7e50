"""BLAS threads gain nothing on the model's small matrices, and would make rounding depend on the machine."""

from contextlib import AbstractContextManager
from functools import cache

from threadpoolctl import ThreadpoolController

_controller = cache(ThreadpoolController)


def one_thread() -> AbstractContextManager[object]:
    return _controller().limit(limits=1, user_api="blas")
