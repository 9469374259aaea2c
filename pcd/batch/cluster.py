"""Starts a private Ray cluster, or joins the user's."""

import logging
import os
import secrets
from collections.abc import Iterator
from contextlib import contextmanager
from importlib.util import find_spec
from unittest import mock

from pcd.errors import PcdError, first_line

_QUIET = {"logging_level": logging.ERROR, "log_to_driver": False}


@contextmanager
def connect(address: str | None = None, cpus: int | None = None) -> Iterator[None]:
    """With no address, a cluster on loopback that contacts nothing else and ends on exit."""
    if find_spec("ray") is None:
        raise PcdError('Ray is not installed; install the "ray" extra')
    settings = {"RAY_USAGE_STATS_ENABLED": "0"}
    if address is None:
        settings |= {
            # On Linux too, this is the only way to have Ray listen on loopback. It also stops
            # Ray from finding its own address by opening a socket towards a public one.
            "RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER": "0",
            # Loopback is open to the machine's other users.
            "RAY_AUTH_MODE": "token",
            "RAY_AUTH_TOKEN": secrets.token_hex(32),
        }
    with mock.patch.dict(os.environ, settings):
        import ray

        try:
            if address is None:
                _start(cpus)
            else:
                ray.init(address, **_QUIET)
        except Exception as error:
            raise PcdError(
                f"cannot reach Ray at {address or 'loopback'}: {first_line(error)}"
            ) from error
        try:
            yield
        finally:
            ray.shutdown()


def _start(cpus: int | None) -> None:
    import ray

    # With the dashboard and usage statistics both off, Ray still starts the dashboard's process,
    # which asks three clouds' metadata services where it is. No setting prevents that. If Ray
    # renames either of these, patching fails and nothing starts.
    with (
        mock.patch("ray._private.services.start_api_server", return_value=("", None)),
        mock.patch("ray._private.ray_constants.ENABLE_RAY_CLUSTER", False),  # Read on import.
    ):
        # A TPU that Ray finds is looked up in the metadata service too.
        ray.init("local", num_cpus=cpus, resources={"TPU": 0}, include_dashboard=False, **_QUIET)
