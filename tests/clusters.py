"""Two single-thread workers on loopback, on ports that the system picks, with no dashboard."""

from distributed import LocalCluster


def local_cluster(processes=True, n_workers=2):
    return LocalCluster(
        n_workers=n_workers,
        threads_per_worker=1,
        processes=processes,
        protocol="tcp://",
        memory_limit="2GB",
        host="127.0.0.1",
        dashboard_address=None,
        scheduler_kwargs={"dashboard_address": "127.0.0.1:0"},
    )
