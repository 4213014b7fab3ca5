from brakeline.maintenance.connectivity import Connectivity


def steady_after(*moments):
    connectivity = Connectivity(lease=20)
    for moment in moments:
        connectivity.broken() if moment == "outage" else connectivity.made(1000 + moment)
    return connectivity.steady


def test_a_worker_reaps_only_after_a_whole_lease_of_unbroken_contact():
    assert steady_after(0, 5, 10, 15, 20)
    assert not steady_after(0, 5, 10, 15)
    assert not steady_after(0, 5, 10, "outage", 15, 20)
    assert not steady_after(0, 5, 10, 15, 20, 3600)  # the laptop slept
