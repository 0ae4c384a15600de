from types import SimpleNamespace

from runs.loop import runner
from runs.loop.runner import Loop, LoopStep


def test_background_steps_with_endless_work_take_turns_between_the_others(db, monkeypatch):
    time = SimpleNamespace(now=1000.0, monotonic=lambda: time.now)
    monkeypatch.setattr(runner, "time", time)
    calls = []

    def step(name, **options):
        def work(now):
            calls.append(name)
            time.now += 0.2
            return 1

        return LoopStep(work, 1, **options)

    loop = Loop([*(step(name, background=True) for name in "abc"), step("F")])
    for _ in range(6):
        loop.run_due()
    assert "".join(calls) == "FaFbFcFaFbFc"


def test_quick_background_steps_share_a_pass(db, monkeypatch):
    monkeypatch.setattr(runner, "time", SimpleNamespace(monotonic=lambda: 1000.0))
    assert Loop([LoopStep(lambda now: 1, 1, background=True) for _ in range(3)]).run_due() == 3


def test_background_steps_rest_so_as_to_keep_to_their_share(db, monkeypatch):
    time = SimpleNamespace(now=1000.0, monotonic=lambda: time.now)
    monkeypatch.setattr(runner, "time", time)

    def work(now):
        time.now += 0.25
        return 1

    loop, done = Loop([LoopStep(work, 1, background=True)], background_share=0.25), []
    for _ in range(8):
        done.append(loop.run_due())
        time.now += 0.25
    assert done == [1, 0, 0, 1, 0, 0, 1, 0]
