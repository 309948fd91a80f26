"""Addresses to listen on, in IPv4 or IPv6."""

import os
import socket

from bnserve.errors import BnserveError


def host_and_port(host: str, port: int) -> str:
    return f"[{host}]:{port}" if ":" in host else f"{host}:{port}"


def check_port(host: str, port: int, chosen_by: str) -> None:
    """`chosen_by` is the flag or the variable that sets the port."""
    try:
        socket.create_server((host, port), family=socket.AF_INET6 if ":" in host else socket.AF_INET).close()
    except OSError as error:
        reason = os.strerror(error.errno) if error.errno and error.errno > 0 else error
        raise BnserveError(
            f"Cannot listen on port {port} of {host}: {reason}. Choose another with {chosen_by}."
        ) from None
