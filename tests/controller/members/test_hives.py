"""Other machines: joining, TLS, and changing keys."""

import json
import os
import shlex
import stat
import subprocess
from datetime import timedelta

import pytest

from swarm_controller import Controller
from swarm_controller.broker import certificates
from swarm_controller.doctor import examine
from swarm_controller.store.access import Access
from swarm_host.config.loading import parse_config
from swarm_host.files import write_text
from swarm_host.layout import SwarmDir
from swarm_host.locks import locked
from swarm_wire import BrokerAway, KeyRefused, SwarmError, agent_inference
from swarm_wire.client import AgentClient, own_key
from swarm_wire.client.link import Link
from swarm_wire.client.streams import direct_get
from tests.support.programs import until
from tests.support.rig import WORKER


@pytest.fixture
async def tls(rig):
    rig.dir.root.mkdir()
    rig.dir.config.write_text('[broker]\ntls = true\naddresses = ["LocalHost"]\n')
    await rig.open_swarm()
    return rig


def on_the_hive(rig):
    return {"SWARM_DIR": str(rig.root / "hive")}


async def keygen(rig, *arguments):
    ran = await rig.run("keygen", *arguments, program="hive-agent", **on_the_hive(rig))
    assert ran.code == 0, ran.err
    return ran


async def next_step(rig, ran):
    """Runs the command that `keygen` has printed."""
    done = await rig.run(*shlex.split(ran.err.splitlines()[-1])[1:])
    assert done.code == 0, done.err
    return done


async def serial_number(rig):
    async with Access.local(rig.dir).connect() as link:
        return link.certificate["serialNumber"]


async def test_a_machine_joins_over_tls_with_two_commands_and_changes_its_key_with_two(tls):
    made = await keygen(tls, "Iris")
    secret = tls.root / "hive" / "keys" / "agents" / "iris.key"
    assert stat.S_IMODE(secret.stat().st_mode) == 0o600
    assert (await keygen(tls, "iris")).out == made.out
    enrolled = await next_step(tls, made)
    assert secret.read_text().strip() not in made.out + made.err
    assert not tls.dir.agent_key("iris").exists()

    _, _, *arguments = shlex.split(enrolled.out.partition("run: ")[2])
    assert arguments[2].startswith("tls://localhost:")
    agent = tls.launch(*arguments, "--", *WORKER, **on_the_hive(tls))
    assert "read: hi" in await tls.ask("iris", "hi")

    old = tls.root / "old.key"
    old.write_text(secret.read_text())
    assert "keygen iris --rotate" in (await tls.run("rotate-key", "iris")).refusal()
    rotated = await keygen(tls, "iris", "--rotate")
    await tls.restart_broker()  # It must come back on the old key, which is the one enrolled.
    assert "read: between" in await tls.ask("iris", "between")
    await next_step(tls, rotated)
    assert "read: after" in await tls.ask("iris", "after")
    assert agent.running
    with pytest.raises(KeyRefused, match="does not know this key"):
        await AgentClient.connect(
            "iris", url=tls.dir.url(), key_file=old, ca=tls.dir.ca_certificate
        ).__aenter__()


async def test_a_broker_that_cannot_prove_itself_is_not_spoken_to(tls, tmp_path):
    url, own = tls.dir.url(), tls.dir.ca_certificate
    stranger = SwarmDir(tmp_path / "stranger")
    certificates.issue(stranger, stranger.broker, ["localhost"])

    async def connect(url, ca):
        how = {"url": url, "key_file": tls.dir.controller_key, "ca": ca}
        async with Controller.connect(tmp_path / "empty", **how) as controller:
            return await controller.agents()

    assert await connect(url, own) == await connect(url.replace("tls:", "nats:"), own) == []
    for ca in (None, stranger.ca_certificate):
        with pytest.raises(BrokerAway, match=r"not trusted .* --ca"):
            await connect(url, ca)
    for ca, says in ((tls.dir.config, "no CA's certificate"), ("/no/such", "cannot read")):
        with pytest.raises(SwarmError, match=says):
            await connect(url, ca)

    certificates.issue(tls.dir, tls.dir.broker, ["another.example"])
    await tls.broker.kill()
    await tls.start_broker()
    with pytest.raises(BrokerAway, match="`addresses`"):
        await connect(url, own)

    await tls.broker.kill()
    tls.dir.config.write_text("")
    await tls.configure_broker()
    await tls.start_broker()
    for to, ca in ((url, None), (url.replace("tls:", "nats:"), own)):
        with pytest.raises(BrokerAway, match="offers no TLS"):
            await connect(to, ca)


async def test_certificates_satisfy_openssl_and_are_replaced_under_a_running_swarm(
    tls, monkeypatch
):
    verify = ["openssl", "verify", "-x509_strict", "-purpose", "sslserver", "-CAfile"]
    subprocess.run([*verify, tls.dir.ca_certificate, tls.dir.broker / "node.crt"], check=True)
    await tls.worker("iris")
    first = await serial_number(tls)
    with monkeypatch.context() as patch:
        patch.setattr(certificates, "_NODE_LIFE", timedelta(days=30))
        await tls.members.rotate_certificates()
    assert await serial_number(tls) != first
    (warning,) = [one async for one in examine(Access.local(tls.dir)) if one.level != "ok"]
    assert (await tls.run(*warning.mend.strip("`").split()[1:])).out == "tls: rotated\n"
    assert {one.level async for one in examine(Access.local(tls.dir))} == {"ok"}
    assert "read: hi" in await tls.ask("iris", "hi")


async def test_the_controllers_keys_and_a_local_agents_are_rotated_under_up(rig):
    up = await rig.up()
    await rig.add("iris", command=WORKER)
    await rig.members.add_observer("wall")
    await rig.controller.set_model("iris", "opus")
    keys = [rig.dir.controller_key, rig.dir.system_key]
    keys += [rig.dir.agent_key("iris"), rig.dir.observer_key("wall")]
    old = [rig.root / f"old-{number}" for number in range(4)]
    for key, copy in zip(keys, old, strict=True):
        copy.write_text(key.read_text())
    for arguments in (["--controller"], ["iris"], ["wall", "--observer"]):
        assert "rotated" in (await rig.run("rotate-key", *arguments)).out
    for copy in old:
        with pytest.raises(Exception, match="Authorization Violation"):
            await rig.raw(copy)
    receipt = await until(lambda: rig.controller.send("iris", "hi", key="once"))
    assert "opus" in await rig.answer("iris", receipt)
    assert up.running
    assert (await rig.run("doctor")).code == 0
    (await rig.run("rotate-key", "iris", "--tls")).refusal(2)


async def test_with_a_broker_that_you_run_a_rotation_says_what_is_left_and_locks_nobody_out(rig):
    async def install():
        rig.broker_config.write_text(await rig.members.broker_config(port=0))

    rig.broker_config = rig.root / "nats.conf"
    await install()
    await rig.start_broker()
    await rig.members.apply()
    before = rig.dir.controller_key.read_text()
    assert "run this again" in (await rig.run("rotate-key", "--controller")).refusal()
    assert (await rig.run("status")).code == 0
    await install()
    assert "old keys still work" in (await rig.run("rotate-key", "--controller")).refusal()
    await install()
    await rig.members.apply()
    assert rig.dir.controller_key.read_text() != before


def test_what_root_writes_into_a_services_folder_is_handed_to_the_service(tmp_path, monkeypatch):
    handed = []
    monkeypatch.setattr(os, "geteuid", lambda: 0)
    monkeypatch.setattr(os, "lchown", lambda path, *_: handed.append(path.parent.name))
    for name, mode in (("private", 0o700), ("shared", 0o755)):
        (tmp_path / name).mkdir()
        (tmp_path / name).chmod(mode)
        write_text(tmp_path / name / "key", "secret")
        with locked(tmp_path / name / "lock", ""):
            pass
    assert handed == ["private", "private"]


async def test_a_replica_that_lags_is_asked_again(swarm, monkeypatch):
    await swarm.add("iris", external=True)
    subject, lagging = agent_inference.direct_get_subject("iris"), []

    async def replica(link, subject):
        return lagging.pop() if lagging else await direct_get(link, subject)

    async with Access.local(swarm.dir).connect() as link:
        await swarm.controller.set_model("iris", "haiku")
        old, key = await direct_get(link, subject), own_key.OwnKey(link, subject, json.loads)
        (change,) = await swarm.controller.set_model("iris", "opus")
        monkeypatch.setattr(own_key, "direct_get", replica)
        monkeypatch.setattr(Link, "clustered", True)
        for expected in (change.revision, 0):  # Told of it by a signal, and then having seen it.
            lagging += [old, old]
            key.expect(expected)
            await key.read()
            assert (key.value, key.stale) == ({"model": "opus"}, None)


NODES = "".join(f'[broker.nodes.n{n}]\naddress = "10.0.0.{n}"\n' for n in (1, 2, 3))


@pytest.mark.parametrize(
    ("broker", "says"),
    [
        ('host = "0.0.0.0"', "set tls = true"),
        ("replicas = 2", "broker.replicas"),
        (f'host = "0.0.0.0"\ntls = true\n{NODES}', "needs replicas = 3"),
        (f'host = "0.0.0.0"\ntls = true\nreplicas = 5\n{NODES}', "at least that many nodes"),
        (f"replicas = 3\n{NODES}", "nobody could reach n1"),
        ("replicas = 3\n" + NODES.replace("10.0.0.", '127.0.0.1" # '), "n2 needs a port"),
        ('addresses = ["broker:4222"]', "give no port"),
        ('addresses = ["0.0.0.0"]', "not a machine's name"),
        ('[broker.nodes.a]\naddress = "a"\nprot = 1', "did you mean port"),
    ],
)
def test_a_broker_that_could_not_work_or_would_be_open_is_refused(broker, says):
    with pytest.raises(SwarmError, match=says):
        parse_config(f"[broker]\n{broker}\n", "swarm.toml")
