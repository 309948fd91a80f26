"""What the requests of one process share."""

from bnserve_service.process.lanes import Lanes
from bnserve_service.process.metrics import Metrics
from bnserve_service.process.readiness import Readiness
from bnserve_store.settings import Settings
from bnserve_store.store import Store


class Service:
    def __init__(self, settings: Settings) -> None:
        self.settings = settings
        self.store = Store(settings)
        self.metrics = Metrics(self.store)
        self.readiness = Readiness(self.store)
        self.lanes = Lanes(settings.api_threads)
