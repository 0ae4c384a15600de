def test_audit_events_say_who_did_what_when_and_why(api, root, world):
    job = api.job()
    api.job(name="another")
    world.go(1)
    root.patch(f"jobs/{job['id']}/", {"cron": "0 6 * * *"})
    world.go(2)
    api.post(f"jobs/{job['id']}/pause/", {"reason": "Audit"})
    events = api.get(f"jobs/{job['id']}/events/")["results"]
    assert [(event["action"], event["actor"], event["at"], event["reason"]) for event in events] == [
        ("paused", "ada", "2027-01-01T00:00:02Z", "Audit"),
        ("edited", "root", "2027-01-01T00:00:01Z", None),
        ("created", "ada", "2027-01-01T00:00:00Z", None),
    ]
    assert events[1]["changes"] == {"cron": {"before": "* * * * *", "after": "0 6 * * *"}}
