"""Which runner a call gets."""

from contextlib import AbstractContextManager, closing

from leastwise.options import RunOptions
from leastwise.passes.runner import Runner
from leastwise.passes.threads import Threads


def running(options: RunOptions) -> AbstractContextManager[Runner]:
    """The runner that the options ask for. On leaving, its spill and any cluster that it started are gone."""
    if options.scheduler is None and options.client is None:
        return closing(Threads(options))
    from leastwise.passes.cluster import Cluster

    return closing(Cluster(options))
