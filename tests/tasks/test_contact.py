from brakeline.tasks.lease_keeper import Contact


def steady_after(*moments):
    contact = Contact(lease=20)
    for moment in moments:
        contact.broken() if moment == "outage" else contact.made(1000 + moment)
    return contact.steady


def test_a_worker_reaps_only_after_a_whole_lease_of_unbroken_contact():
    assert steady_after(0, 5, 10, 15, 20)
    assert not steady_after(0, 5, 10, 15)
    assert not steady_after(0, 5, 10, "outage", 15, 20)
    assert not steady_after(0, 5, 10, 15, 20, 3600)  # the laptop slept
