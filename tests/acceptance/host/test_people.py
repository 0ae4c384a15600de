"""Teams, accounts and tokens, where users are the project's own and have e-mail addresses for ids."""

SET_UP_A_MEMBER = """
    import re
    from django.contrib.auth.models import Group
    from django.test import Client
    from shop.models import Customer

    boss, member = Client(SERVER_NAME="127.0.0.1"), Client(SERVER_NAME="127.0.0.1")
    boss.force_login(Customer.objects.create(email="boss@example.com", is_staff=True, is_superuser=True))
    teams, name = "/office/tickbook_jobs/team/", "a/b@example.com"
    boss.post(f"{teams}add/", {"name": "sales"})
    fields = {"role": "viewer", "teams": Group.objects.get(name="sales").pk, "is_staff": "on"}
    refused = boss.post(f"{teams}accounts/add/", {**fields, "name": "no address"})
    boss.post(f"{teams}accounts/add/", {**fields, "name": name, "password": "a long phrase"})
    link = re.search(f'href="([^"]+)">{name}<', boss.get(f"{teams}accounts/?team=sales").text)[1]
    boss.post(link, {**fields, "role": "operator"})

    member.post("/office/login/", {"username": name, "password": "a long phrase"})
    made = member.post("/office/tickbook_runs/token/add/", {"name": "Mine"})
    bearer = {"Authorization": "Bearer " + re.search("tickbook_[0-9a-f]{64}", made.text)[0]}
    job = {"name": "job", "cron": "@daily", "target": {"type": "http", "url": "https://example.com/"}}
    program = Client(SERVER_NAME="127.0.0.1", headers=bearer)
    return {
        "refused": "valid email address" in refused.text,
        "team": program.post("/tickbook/api/v1/jobs/", job, "application/json").json()["team"],
        "counted": "1 account<" in boss.get(teams).text,
        "listed": name in boss.get("/office/tickbook_runs/token/", {"account": name}).text,
        "offered": [url in member.get("/office/").text for url in ("/office/tickbook_runs/token/", teams)],
        "its own": [boss.get(f"/office/{path}/").status_code for path in ("auth/group", "shop/customer")],
    }
"""


def test_a_superuser_sets_up_a_member_who_makes_a_token(project):
    project.output_of("makemigrations", "shop")
    project.output_of("migrate")
    assert project.evaluate(SET_UP_A_MEMBER) == {
        "refused": True,
        "team": "sales",
        "counted": True,
        "listed": True,
        "offered": [True, False],
        "its own": [200, 200],
    }
