"""The Prometheus metrics. No label holds anything that a client chose."""

from prometheus_client import CollectorRegistry, Counter, Gauge, Histogram, ProcessCollector

_BUCKETS = (0.01, 0.05, 0.1, 0.25, 0.5, 1, 2.5, 5, 10, 30, 120)


class Metrics:
    def __init__(self) -> None:
        self.registry = registry = CollectorRegistry()
        ProcessCollector(registry=registry)
        self.requests = Counter("nmtkit_requests", "Requests.", ["route", "status"], registry=registry)
        self.seconds = Histogram(
            "nmtkit_request_seconds", "The time to answer.", ["route"], buckets=_BUCKETS, registry=registry
        )
        self.characters = Counter("nmtkit_characters", "Source characters translated.", registry=registry)
        self.queued = Gauge("nmtkit_queued", "Work that is running or waiting.", ["queue"], registry=registry)
        self.documents = Gauge("nmtkit_documents", "Documents held in memory.", registry=registry)

    @property
    def character_count(self) -> int:
        return int(self.registry.get_sample_value("nmtkit_characters_total") or 0)
