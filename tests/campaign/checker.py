"""Reads a history, and names each promise that it breaks. It imports nothing of the product's."""

import itertools
import json
import re
from collections import Counter, defaultdict


class Record:
    def __init__(self, path):
        self._entries = defaultdict(list)
        for entry in map(json.loads, path.read_text().splitlines()):
            self._entries[entry["kind"]].append(entry)
        (self.end,) = self._entries["end"]
        texts = (one["text"] for answers in self.end["answers"].values() for one in answers)
        answered = {number for text in texts for number in _call_numbers(text)}
        self.heard = answered.union(*(call["recalls"] for call in self.all("call")))
        """The calls whose reply is known to have reached the agent."""

    def all(self, kind, **facts):
        return [one for one in self._entries[kind] if facts.items() <= one.items()]


def violations(record):
    """Pairs of a kind and a sentence."""
    checks = _mail, _conversations, _spend, _limits, _settings, _tasks, _rollouts, _upkeep
    return [found for check in checks for found in check(record)]


def tally(record):
    """What there was to check."""
    ends = [state for one in record.all("rollouts")[-1:] for _, state in one["ended"]]
    return Counter(
        {
            "faults": len(record.all("fault")),
            "aimed faults": sum(bool(one["write"]) for one in record.all("fault")),
            "messages": len({one["id"] for one in record.all("accepted")}),
            "dead letters": len(record.end["dead"]),
            "model calls": len(record.all("call")),
            "limits reached": sum(
                used + call["usd"] >= usd for call, _, used, usd in _draws(record)
            ),
            "settings": len(record.all("set")),
            "tasks": len(record.all("task")),
            "rollouts": len(ends),
            "changes of members": len(record.all("member")),
        }
    )


def _mail(record):
    dead = {one["mail"]["id"] for one in record.end["dead"]}
    for agent, answers in record.end["answers"].items():
        tags = {one["id"]: one["tag"] for one in record.all("accepted", to=agent)}
        handled = Counter(id_ for answer in answers for id_ in answer["mail"])
        for id_ in tags.keys() - handled.keys() - dead:
            yield "mail lost", f"{agent} never handled {tags[id_]}"
        yield from _doubles(record, agent, tags, handled)
        last = {}
        for tag in (tags[id_] for id_ in handled if id_ in tags):
            sender, number = tag.split("-")
            if int(number) < last.get(sender, 0):
                yield "mail out of order", f"{agent} handled {tag} after {sender}-{last[sender]}"
            last[sender] = int(number)


def _doubles(record, agent, tags, handled):
    """What was answered and not yet acked when its hive was lost has to come again."""
    lost_hives = len(record.all("fault", deed="lose_the_hive", who=agent))
    answers, seen, repeats = record.end["answers"][agent], set(), []
    for answer in answers:
        repeats += [again] if (again := seen.intersection(answer["mail"])) else []
        seen.update(answer["mail"])
    if repeats and not lost_hives:
        yield "mail doubled", f"{agent} handled {[tags.get(one) for one in repeats[0]]} twice"
    elif most := [id_ for id_, count in handled.items() if count > 1 + lost_hives]:
        yield "mail doubled", f"{agent} handled {tags.get(most[0])} more often than it moved"
    # A sender that dies before it has read its receipt leaves one id unknown.
    unknown = handled.keys() - tags.keys()
    if len(unknown) > len(_exits(record, "iris")) * (agent == "juno"):
        yield "mail doubled", f"{agent} handled {sorted(unknown)}, which nobody was told of"


def _conversations(record):
    calls = {call["number"]: call for call in record.all("call")}
    for agent, answers in record.end["answers"].items():
        tags = {one["id"]: one["tag"] for one in record.all("accepted", to=agent)}
        handled = {tags[id_] for answer in answers for id_ in answer["mail"] if id_ in tags}
        knows = calls[_call_numbers(answers[-1]["text"])[-1]]["knows"] if answers else []
        if forgotten := handled.difference(knows):
            yield "conversation lost", f"{agent} no longer knows of {sorted(forgotten)}"


def _spend(record):
    """A process that dies takes the call that it is in with it."""
    for agent in record.end["answers"]:
        calls = record.all("call", agent=agent)
        served = sum(call["usd"] for call in calls)
        unheard = [call["usd"] for call in calls if call["number"] not in record.heard]
        in_flight = sum(sorted(unheard, reverse=True)[: len(_exits(record, agent))])
        counted = sum(row["usd"] for row in record.end["spend"] if row["agent"] == agent)
        if counted < served - in_flight:
            yield "spend uncounted", f"{agent} used ${served - in_flight}, and shows ${counted}"
        if counted > served:
            yield "spend doubled", f"{agent} used ${served}, and shows ${counted}"


def _limits(record):
    for call, agents, used, usd in _draws(record):
        others_in_flight = (len(agents) - 1) * call["usd"]
        if used >= usd + others_in_flight:
            yield (
                "limit passed",
                f"call {call['number']} began with ${used} of {agents}'s ${usd} used",
            )


def _draws(record):
    """Each call under a limit, with its agents, what they had used before, and the limit."""
    for agents in {tuple(one["agents"]) for one in record.all("limit")}:
        limits, used = record.all("limit", agents=list(agents)), 0
        for call in (one for one in record.all("call") if one["agent"] in agents):
            if usd := [one["usd"] for one in limits if one["at"] <= call["at"]][-1]:
                yield call, agents, used, usd
            used += call["usd"] * (call["number"] in record.heard)


def _settings(record):
    changes = record.all("set")
    for agent in {change["agent"] for change in changes}:
        own = record.all("set", agent=agent)
        for one, later in itertools.pairwise(record.all("call", agent=agent)):
            if int(later["model"][1:]) < int(one["model"][1:]):
                yield "setting gone back", f"{agent} called {later['model']} after {one['model']}"
        for one, later in itertools.pairwise(own):
            if later["revision"] <= one["revision"]:
                yield "setting gone back", f"{later['model']} has revision {later['revision']}"
        (status,) = (one for one in record.end["status"] if one["agent"] == agent)
        if {status["model"], status["requested"]["model"]} != {own[-1]["model"]}:
            yield "setting gone back", f"{agent} ends on {status['model']}, not {own[-1]['model']}"
    audited = [(one["agents"], one["after"]) for one in record.end["audit"]]
    for change in changes:
        if ([change["agent"]], {"model": change["model"]}) not in audited:
            yield "change unrecorded", f"the audit log lacks {change['model']}"


def _tasks(record):
    landed, states = Counter(record.end["trailers"]), {}
    for task in record.end["tasks"]:
        states[task["id"]] = task["state"]
    for name in (one["id"] for one in record.all("task")):
        if not (
            states.get(name) == "landed" and landed[name] and f"{name}.txt" in record.end["files"]
        ):
            yield "task lost", f"{name} is {states.get(name)}, with {landed[name]} commits"
        if landed[name] > 1:
            yield "task landed twice", f"{name} has {landed[name]} commits"


def _rollouts(record):
    for look in record.all("rollouts"):
        passed = [model for model, state in look["ended"] if state == "done"]
        if bad := set(passed) - set(look["good"]):
            yield "rollout wrong", f"{bad} was passed"
        if set(look["has"].values()) != {wanted := [look["good"][0], *passed][-1]}:
            yield "rollout wrong", f"after {look['ended'][-1:]}, {look['has']} is not all {wanted}"


def _upkeep(record):
    for one in record.all("member"):
        if one["shown"] != one["wanted"]:
            yield "member wrong", f"{one['agent']} is {'still' if one['shown'] else 'not'} shown"
    for one in record.all("exit", crashed=True):
        yield "crashed", f"{one['who']}, in {one['log']}: {one['said']}"
    for one in record.all("stuck"):
        yield "stuck", f"with no more faults, {one['jobs'] or 'mail'} did not come to an end"


def _exits(record, agent):
    return [one for one in record.all("exit") if agent in one["agents"]]


def _call_numbers(text):
    return [int(number) for number in re.findall(r"~(\d+)~", text)]
