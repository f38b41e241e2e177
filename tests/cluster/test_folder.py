import threading

from anykube.cluster.folder import ClusterFolder, Lease


def test_a_lease_is_abandoned_only_when_nobody_holds_it(tmp_path):
    folder = ClusterFolder(tmp_path)
    assert not folder.is_abandoned()
    lease = Lease(folder)
    assert not folder.is_abandoned()
    lease.abandon()
    assert folder.is_abandoned()


def test_a_cancelled_lease_is_not_taken_for_the_next_one(tmp_path):
    folder, verdicts = ClusterFolder(tmp_path), []
    for _ in range(100):
        first = Lease(folder)
        watcher = threading.Thread(target=lambda: verdicts.append(folder.is_abandoned(wait=True)))
        watcher.start()
        first.cancel(folder)
        Lease(folder).cancel(folder)
        watcher.join()
    assert verdicts == [False] * 100
