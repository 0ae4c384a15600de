"""No team, job or host, nor the catching up, can take all of a worker's slots."""

import pytest
from django.contrib.auth.models import Group

from runs.models.states import Lane


def hosts(claims):
    return [run.slot.host for run in claims]


def test_each_busy_team_takes_a_quarter_of_what_is_left_of_the_reserve(fleet):
    taken = []
    for team in "abcd":
        for number in range(30):
            fleet.add(team, host=f"{number}.example.com")
        taken.append(fleet.shares(free=10 * (team == "a"), reserve=32))
    assert taken == [{"a": 10, "A": 8}, {"B": 6}, {"C": 5}, {"D": 4}]


def test_a_team_gets_a_slot_whatever_the_priority_of_the_team_that_has_the_others(fleet):
    fleet.add("a", 50, priority=100), fleet.add("b", priority=-100)
    assert fleet.shares(free=10, reserve=8) == {"a": 10, "B": 1}


@pytest.mark.parametrize("others", [1, 30])
def test_a_team_gets_past_its_own_host_that_has_all_regular_slots(fleet, others):
    fleet.add("a", 200, host="hung.example.com", due=-9)
    assert fleet.shares(free=50, reserve=128) == {"a": 50}
    names = [f"{number}.example.com" for number in range(others)]
    for place, name in enumerate(names):
        fleet.add("a", host=name, due=place - others)
    assert hosts(fleet.claim(reserve=128)) == names


def test_each_of_very_many_hosts_is_reached_behind_a_hung_one(fleet, world):
    fleet.add("a", 20, host="hung.example.com", due=-9)
    fleet.claim(free=10)
    for number in range(150):
        fleet.add("a", 9, host=f"{number}.example.com", due=-1)
    fleet.add("a", host="0-first.example.com", due=-5)
    assert "0-first.example.com" in hosts(fleet.claim(reserve=8) + fleet.claim(reserve=24))


def test_another_job_gets_past_one_that_has_all_regular_slots_on_the_same_host(fleet):
    fleet.add("a", 50, job=1, due=-9), fleet.add("a", job=2)
    claims = fleet.claim(free=10, reserve=8)
    assert [(run.slot.job_id, run.slot.reserve) for run in claims] == [(1, False)] * 10 + [(2, True)]


def test_one_teams_hung_host_is_open_to_another_team(fleet):
    fleet.add("a", 50)
    fleet.claim(free=10, reserve=8)
    fleet.add("b")
    assert fleet.teams(reserve=8) == ["B"]


def test_the_catching_up_of_all_teams_leaves_a_slot_for_a_run_that_is_on_time(fleet):
    for team in "abcdefgh":
        fleet.add(team, 5, lane=Lane.CATCH_UP, host=f"{team}.example.com")
    assert sum(team.isupper() for team in fleet.teams(free=4, reserve=6)) == 2
    fleet.add("a")
    assert fleet.teams(reserve=6) == ["A"]


def test_a_teams_first_run_does_not_wait_ahead_behind_another_teams(fleet):
    fleet.add("a", 50)
    fleet.claim(free=4)
    fleet.add("b", 2)
    assert fleet.shares(ahead=9, reserve=6) == {"a": 8, "B": 1, "b": 1}


def test_a_team_whose_runs_wait_in_the_worker_gets_no_reserve_slot(fleet):
    for number in range(9):
        fleet.add("a", host=f"{number}.example.com")
    assert fleet.teams(reserve=6, waiting_teams={Group.objects.get(name="a").pk}) == []


class TestTheLastSlot:
    def fill(self, fleet, **same):
        for number in range(5):
            fleet.add("a", **{"host": f"{number}.example.com", **same})
        return fleet.shares(free=3, reserve=1)

    def test_is_kept_for_another_team(self, fleet):
        Group.objects.create(name="b")
        assert self.fill(fleet) == {"a": 3}
        fleet.add("b")
        assert fleet.teams(reserve=1) == ["B"]

    def test_goes_to_the_only_team(self, fleet):
        Group.objects.all().delete()
        assert self.fill(fleet) == {"a": 3, "A": 1}

    @pytest.mark.parametrize("same", [{"host": "h.example.com"}, {"job": 1}, {"lane": Lane.CATCH_UP}])
    def test_is_kept_from_one_host_or_job_or_the_catching_up(self, fleet, same):
        Group.objects.create(name="b")
        assert self.fill(fleet, **same) == {"a": 3}
        fleet.add("a")
        assert hosts(fleet.claim(reserve=1)) == ["example.com"]
