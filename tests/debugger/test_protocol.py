"""The server's answers, with no gdb."""

import signal
import socket

import pytest

import brklab
from brklab._debugger.connection import listen
from brklab._loader.guest import load_guests
from brklab._loader.spec import GuestSpec
from support.debugging import Client
from support.paths import BUNDLED

ENDLESS = BUNDLED / "faults/heap-endless-doubling.c"
EAX, EIP, EFLAGS, R0, PC = 0, 8, 9, 0, 15
ZERO_FLAG = 0x40


@pytest.fixture
def connect(replaying):
    clients = []

    def connect(guest="heap-firstfit", script="a = alloc(16); free(a)", cpu="386", *options):
        command = replaying(guest, script, "--target", cpu, *options)
        clients.append(Client(command.port))
        return command, clients[-1]

    yield connect
    for client in clients:
        client.socket.close()


def test_bad_packets_are_refused_and_the_session_goes_on(connect):
    command, gdb = connect()
    refused = [
        "m0,4", "mffffffff,2", "m1ffffffff,1", "M0,1:00", "M10000,2:00", "M10000,1:zz", "P0=00",
        "Pa=08000000", "Z2,ffffffff,8", "Z2,11000,0", "vFile:pread:1,x", "qRcmd,7",
    ]  # fmt: skip
    assert {packet: gdb.ask(packet) for packet in refused} == dict.fromkeys(refused, "E01")
    unknown = ["", "m", "m-1,4", "Z9,0,0", "\xff\xfe", "vFile:unlink:00", "vFile:pread:1,4,-4"]
    assert {packet: gdb.ask(packet) for packet in unknown} == dict.fromkeys(unknown, "")
    gdb.socket.sendall(b"noise$c#00")
    assert gdb.ask("?").startswith("T05")
    assert 0 < len(gdb.ask("m10000,ffffffff")) <= 0x4000
    assert gdb.ask("c") == "W00"
    gdb.socket.close()
    assert command.finish() == 0


def test_only_the_image_can_be_fetched(connect, write):
    _, gdb = connect()
    path = gdb.ask("qXfer:exec-file:read::0,fff").removeprefix("l").encode().hex()
    other = bytes(write("other.txt", "text")).hex()
    assert gdb.ask(f"vFile:open:{other},0,0") == "F-1,2"
    assert gdb.ask(f"vFile:open:{path},1,0") == "F-1,1e"
    assert gdb.ask(f"vFile:open:{path},0,0") == "F1"
    assert gdb.ask("vFile:pread:1,4,0") == "F4;\x7fELF"
    assert gdb.ask("vFile:pread:0,4,0") == "F-1,9"


@pytest.mark.sampled
@pytest.mark.parametrize(
    ("last_words", "why"),
    [(b"", "closed the connection"), (b"$" + b"m" * 40_000, "sent a packet that is too long")],
    ids=["closed", "too-long"],
)
def test_the_guest_runs_on_without_its_gdb(connect, last_words, why):
    command, gdb = connect()
    assert gdb.ask(f"Z0,{gdb.register(EIP):x},1") == "OK"
    gdb.socket.sendall(last_words)
    gdb.socket.shutdown(socket.SHUT_WR)
    assert command.finish() == 0
    assert f"gdb {why}; the guest runs on" in command.stderr


def test_x86_flags_are_right_at_every_step_and_can_be_changed(connect):
    _, gdb = connect()
    outcomes = []
    while len(outcomes) < 6:
        pc, flags = gdb.register(EIP), gdb.register(EFLAGS)
        opcode = gdb.ask(f"m{pc:x},1")
        if opcode in ("74", "75") and len(outcomes) == 5:
            flags ^= ZERO_FLAG
            assert gdb.set_register(EFLAGS, flags) == "OK"
        assert gdb.ask("s").startswith("T05")
        if opcode in ("74", "75"):  # je and jne
            jumped = gdb.register(EIP) != pc + 2
            outcomes.append(jumped == (bool(flags & ZERO_FLAG) == (opcode == "74")))
    assert all(outcomes)


def test_changed_code_takes_effect_in_the_running_block(connect):
    _, gdb = connect()
    assert gdb.ask(f"M{gdb.register(EIP):x},5:b82a000000") == "OK"  # mov eax, 42
    gdb.ask("s")
    assert gdb.register(EAX) == 42


def test_registers_cannot_be_changed_inside_an_it_block(connect):
    _, gdb = connect("heap-firstfit", "a = alloc(16)", "cortex-m")
    start = gdb.register(PC)
    # cmp r0, r0; itt eq; addeq.w r0, r0, #1; addeq r0, #1; nop
    assert gdb.ask(f"M{start:x},c:804204bf00f10100013000bf") == "OK"
    answers = {}
    for _ in range(4):
        gdb.ask("s")
        answers[gdb.register(PC) - start] = gdb.set_register(1, gdb.register(1) ^ 1)
    assert answers == {2: "OK", 4: "E01", 8: "E01", 10: "OK"}
    assert gdb.register(R0) == 18


def test_a_breakpoint_in_a_loop_is_hit_each_time_round(connect):
    _, gdb = connect()
    start = gdb.register(EIP)
    assert gdb.ask(f"M{start:x},3:40ebfd") == gdb.ask(f"Z0,{start:x},1") == "OK"  # inc eax; jmp
    counts = []
    for _ in range(3):
        assert "swbreak" in gdb.ask("c")
        counts.append(gdb.register(EAX))
    assert counts == [1, 2, 3]


@pytest.mark.slow
@pytest.mark.parametrize("cpu", ["386", "cortex-m"])
def test_ctrl_c_in_gdb_stops_a_running_guest(connect, cpu):
    _, gdb = connect(ENDLESS, "a = alloc(0x80000001)", cpu, "--call-budget", "20M")
    gdb.send("c")
    gdb.socket.sendall(b"\x03")
    assert gdb.reply().startswith("T02")
    [guest] = load_guests(GuestSpec(str(ENDLESS), (cpu,)))
    assert guest.image.function_at(gdb.register(EIP if cpu == "386" else PC)).name == "chunk_size"


@pytest.mark.slow
@pytest.mark.parametrize("attached", [False, True])
def test_ctrl_c_in_brklab_ends_it_while_it_waits(replaying, attached):
    command = replaying("heap-firstfit", "a = alloc(1)", "--target", "386")
    if attached:
        gdb = Client(command.port)
        assert gdb.ask("?").startswith("T05")
    command.process.send_signal(signal.SIGINT)
    assert command.finish() == 130
    if attached:
        gdb.socket.close()


def test_it_listens_on_loopback_only():
    with listen(0) as listener:
        assert listener.getsockname()[0] == "127.0.0.1"


@pytest.mark.parametrize("port", [-1, 65536])
def test_a_port_out_of_range_is_refused(refusal, write, port):
    script = write("a.calls", "a = alloc(1)")
    assert "a port from 1 to 65535" in refusal("replay", "--gdb", port, "heap-firstfit", script)


def test_a_port_in_use_is_refused(write):
    with socket.create_server(("127.0.0.1", 0)) as taken:
        port, script = taken.getsockname()[1], write("a.calls", "a = alloc(1)")
        with pytest.raises(brklab.BrklabError, match=f"127.0.0.1:{port}: Address already in use"):
            brklab.replay("heap-firstfit", script, gdb=port)


def test_two_targets_are_refused(refusal, write):
    words = "--gdb", 0, "--target", "386,armv5", "heap-firstfit", write("a.calls", "a = alloc(1)")
    assert "only one --target" in refusal("replay", *words)


def test_the_advice_repeats_the_options_but_not_the_output_files(cli, write):
    write("my steps.calls", "segment shared; a = alloc(8K); free(a); b = alloc(1)")
    words = "--json=r.json", "-DA=1", "--brk-limit", "64K", "-q", "--trace", "t.jsonl"
    done = cli("replay", "arena-rounded", "my steps.calls", *words, "--target", "armv5")
    flags = "--target armv5 --gdb 1234 -D A=1 --brk-limit 64K -q"
    assert f"  debug   brklab replay {flags} arena-rounded 'my steps.calls'\n" in done.stdout
