"""What can go wrong in the store, besides bad input. Each message is fit to show to a user."""

from bnserve.errors import BnserveError


class NotFound(BnserveError):
    """No such dataset, job, model, version or alias."""


class Conflict(BnserveError):
    """The request is at odds with what is stored, such as deleting something that is in use."""


class Unreadable(BnserveError):
    """Something stored is corrupt, foreign, or from a later release."""


class Denied(BnserveError):
    """MLflow's login does not let bnserve's account do this. Trying again will not help."""


class QueueFull(BnserveError):
    retry_after = 30


class Unavailable(Exception):
    """Redis or MLflow does not answer. The same request may work after `retry_after` seconds."""

    retry_after = 2


class Unsuitable(Unavailable):
    """Redis or MLflow is there, but cannot be used as it is set up. No server starts beside such a one."""

    retry_after = 30


class DiskFull(Unavailable):
    retry_after = 30
