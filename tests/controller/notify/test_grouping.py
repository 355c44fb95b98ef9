"""What is news, and when it is told. Nothing here needs a server or a clock."""

from datetime import UTC, datetime, timedelta

from hypothesis import given, settings
from hypothesis import strategies as st
from msgspec.structs import replace

from swarm_controller.notify.backlog import MAX_WAITING, Backlog
from swarm_controller.notify.conditions import Condition, cause_of
from swarm_controller.notify.grouping import Grouping, Topic
from swarm_controller.notify.notification import new_notification
from swarm_wire.codec import decode, encode


def alert(agent, text="the model is down", kind="model_failing", **more):
    return Condition(kind, agent, cause_of(text, agent), text, f"resume {agent}", **more)


def question(agent, number, text):
    return Condition("question", agent, text, text, f"answer {number}", f"{agent}:{number}")


class Night:
    """Looks once a second, and keeps only what the notifier would have stored."""

    def __init__(self, swarm_size=3):
        self.swarm_size = swarm_size
        self.now, self.told, self.stored = 1e9, [], b"{}"
        self.restart()

    def restart(self):
        self.topics = decode(self.stored, dict[str, Topic])
        self.grouping = Grouping(self.topics)

    def hold(self, seconds, *conditions, step=1):
        """Returns what is told meanwhile."""
        before = len(self.told)
        for _ in range(0, seconds, step):
            self.now += step
            changed = self.grouping.observe(conditions, self.now)
            news = self.grouping.release(self.now, self.swarm_size)
            if changed or news:
                self.stored = encode(self.topics)
            self.told += news
        return self.told[before:]


def test_300_agents_that_park_one_after_another_for_one_cause_are_one_notification():
    night = Night(300)
    parked = [
        alert(f"w{n}", f"w{n} got a 529 in req_{n:x}Zq, at 10:{n}; it waits {n * 1.5} s")
        for n in range(300)
    ]
    for count in (2, *range(30, 301, 30)):
        night.hold(5, *parked[:count])
    night.hold(600, *parked, step=5)
    (news,) = night.told
    assert len(news.agents) == 300
    assert news.text.startswith("w0, w1, w10, w100, w101 and 295 more, such as w0: w0 got a 529")
    assert news.mend.startswith("for w0, resume w0; ")


def test_a_cause_ignores_ids_numbers_and_the_agents_name_and_nothing_else():
    cause = cause_of("/work/iris is gone (req_abc, deadbeef-cafe, 1.5 s)", "iris")
    assert cause == cause_of("/work/atlas is gone (req_xyz, 7c9e-41, 20 s)", "atlas")
    assert cause != cause_of("/work/atlas is full (req_xyz, 7c9e-41, 20 s)", "atlas")


def test_a_few_causes_are_told_apart_and_many_together():
    two = Night().hold(5, alert("iris", "the key is bad"), alert("atlas", "it is overloaded"))
    assert [news.text for news in two] == ["atlas: it is overloaded", "iris: the key is bad"]
    (many,) = Night().hold(20, *(alert(f"w{n}", "oh" + "o" * n) for n in range(50)))
    assert (len(many.agents), len(many.text.splitlines())) == (50, 4)
    assert "and 47 more" in many.text


def test_a_night_of_flapping_is_a_dozen_notifications_and_hides_no_other_agent():
    night = Night()
    for flap in range(8 * 60):
        night.hold(30, alert("iris", "no" + "o" * flap), step=10)
        night.hold(30, step=10)
        assert len(night.topics["model_failing"].waiting) <= 1
    assert 8 <= len(night.told) <= 15
    assert ("atlas",) in [news.agents for news in night.hold(610, alert("atlas"), step=10)]
    assert night.hold(5, alert("iris", kind="offline"))

    night.hold(2 * 3600, step=60)
    assert night.hold(5, alert("iris"))
    night.hold(10)
    assert night.hold(5, alert("iris"))


def test_an_alert_that_ends_before_its_time_is_told_as_ended():
    night = Night()
    night.hold(4, alert("iris"))
    night.hold(1, alert("iris"), alert("atlas"))
    assert [news.text for news in night.hold(30)] == [
        "atlas: the model is down (this has since ended)"
    ]


def test_one_more_dead_letter_is_news_and_one_fewer_is_not():
    night = Night()
    counts = (1, 1, 2, 1, 2)
    told = [night.hold(100, alert("iris", f"{n} dead", "dead_letters", count=n)) for n in counts]
    assert list(map(len, told)) == [1, 0, 1, 0, 1]


def test_a_doubtful_condition_is_no_news_and_has_not_ended():
    night, offline = Night(), alert("iris", kind="offline")
    assert night.hold(60, replace(offline, doubtful=True)) == []
    assert len(night.hold(5, offline)) == 1
    assert night.hold(60, replace(offline, doubtful=True)) + night.hold(60, offline) == []


def test_an_alert_that_comes_back_soon_after_a_restart_is_not_told_again():
    night = Night()
    night.hold(5, alert("iris"))
    night.restart()
    night.grouping.observe([], night.now, is_whole=False)
    night.now += 3600  # The broker was away.
    night.grouping.observe([], night.now, is_whole=False)
    assert night.hold(60) + night.hold(60, alert("iris")) == []


def test_a_clock_that_is_set_back_silences_nothing():
    night = Night()
    night.hold(5, alert("iris"))
    night.now -= 86400
    assert night.hold(15, alert("atlas"))


def test_questions_wait_for_no_pause_and_only_equal_ones_are_told_together():
    night = Night()
    for number in range(10):
        assert len(night.hold(2, question("iris", number, "again?"))) == 1
    asked = [question(f"w{n}", 0, f"delete {min(n, 5)}?") for n in range(8)]
    assert [len(news.agents) for news in night.hold(2, *asked)] == [3, 1, 1, 1, 1, 1]


CONDITIONS = st.builds(
    alert,
    st.sampled_from(["iris", "atlas", "ann"]),
    st.sampled_from(["red", "green", "blue", "pink", "grey"]),
    st.sampled_from(["model_failing", "offline"]),
)
SPELLS = st.lists(st.tuples(st.integers(1, 20), st.lists(CONDITIONS, max_size=5), st.booleans()))


@settings(max_examples=60)
@given(SPELLS)
def test_whatever_happens_each_agent_is_named_and_the_count_stays_bounded(spells):
    night, began = Night(), 1e9
    for seconds, conditions, restarts in spells:
        night.hold(seconds, *conditions)
        if restarts:
            night.restart()
    lasted = night.now - began
    night.hold(4000, step=100)
    seen = {(one.kind, one.agent) for _, conditions, _ in spells for one in conditions}
    assert {(news.kind, agent) for news in night.told for agent in news.agents} == seen
    # The nth telling of a kind comes 5 * (3 ** (n - 1) - 1) seconds after the first, or later.
    tellings = 1 + sum(5 * (3**n - 1) <= lasted for n in range(6))
    for kind in ("model_failing", "offline"):
        assert sum(news.kind == kind for news in night.told) <= 3 * tellings
    assert not any(topic.holding or topic.waiting for topic in night.topics.values())


@settings(max_examples=60)
@given(st.lists(CONDITIONS, max_size=5), st.lists(st.integers(1, 8), max_size=6))
def test_restarts_neither_lose_nor_repeat_what_holds_throughout(conditions, runs):
    night = Night()
    for seconds in runs:
        night.hold(seconds, *conditions)
        night.restart()
    night.hold(300, *conditions, step=5)
    assert sorted(night.told) == sorted(Night().hold(300, *conditions, step=5))


def test_a_backlog_keeps_to_its_bounds_and_counts_what_it_drops():
    backlog = Backlog()
    for number in range(MAX_WAITING + 2):
        backlog.add(new_notification("question", (), str(number), ""))
    assert (len(backlog.waiting), backlog.dropped, backlog.next().text) == (MAX_WAITING, 2, "2")
    backlog.expire(datetime.now(UTC) + timedelta(days=2))
    assert backlog.dropped == 2
    backlog.expire(datetime.now(UTC) + timedelta(days=4))
    assert (backlog.waiting, backlog.dropped) == ([], MAX_WAITING + 2)


@given(st.lists(st.booleans(), min_size=1, max_size=8))
def test_a_notification_that_is_refused_for_good_blocks_no_other(refused):
    backlog = Backlog()
    for is_refused in refused:
        backlog.add(new_notification("question", (), "bad" if is_refused else "good", ""))
    for _ in range(200):
        if backlog.waiting and backlog.next().text == "good":
            backlog.delivered(backlog.next())
        else:
            backlog.failed("no", datetime.now(UTC))
    assert [one.text for one in backlog.waiting] == ["bad"] * sum(refused)
