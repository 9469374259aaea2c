"""MLX aborts the process at exit unless each thread that used it has cleared its own state."""

import atexit
import threading
import weakref

import mlx.core as mx

_own = threading.local()

# MLX does this itself only if the main thread was the first to import it.
atexit.register(mx.clear_streams)


class _Lifetime:
    """Is dropped, with the thread's other locals, as the last thing that the thread does."""


def clear_when_thread_ends() -> None:
    if not hasattr(_own, "lifetime"):
        _own.lifetime = _Lifetime()
        weakref.finalize(_own.lifetime, mx.clear_streams)
