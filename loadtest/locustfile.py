"""locust -f loadtest/locustfile.py -H HOST:PORT; `--help` lists our options with Locust's own."""

from digitserve_loadtest.users import Caller

__all__ = ["Caller"]
