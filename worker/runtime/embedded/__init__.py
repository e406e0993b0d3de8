"""A real Postgres and a real Redis for one user on one machine, with no set-up."""

from worker.runtime.embedded.install import programs
from worker.runtime.embedded.servers import Addresses, Servers
