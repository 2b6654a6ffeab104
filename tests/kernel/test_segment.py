import pytest

from brklab._kernel.segment import Move, Segment

DATA, BASE, START, TOP, STACK = 0x10000, 0x12000, 0x13004, 0x14000, 0xDF000000
CAP = BASE + (1984 << 20)


def segment(**changes):
    layout = {"data_base": DATA, "base": BASE, "start": START, "top": TOP, "ceiling": STACK}
    return Segment(**layout | changes)


def test_address_zero_gives_the_base_and_moves_nothing():
    assert segment(shared=True).plan9_brk(0) == Move(0, TOP, TOP, BASE)


@pytest.mark.parametrize(
    ("address", "top"),
    [
        (DATA, BASE),
        (BASE - 1, BASE),
        (BASE + 1, BASE + 4096),
        (TOP, TOP),
        (TOP + 1, TOP + 4096),
        (CAP, CAP),
    ],
)
def test_a_request_is_raised_to_the_base_and_rounded_to_a_page(address, top):
    assert segment().plan9_brk(address) == Move(address, TOP, top, 0)


@pytest.mark.parametrize(
    ("address", "changes", "error"),
    [
        (DATA - 1, {}, "virtual memory allocation failed"),
        (DATA - 1, {"shared": True}, "virtual memory allocation failed"),
        (TOP - 4096, {"shared": True}, "device or object already in use"),
        (DATA, {"shared": True}, "device or object already in use"),
        (CAP + 1, {}, "virtual memory allocation failed"),
        (STACK + 1, {}, "segments overlap"),
        (0xFFFFF000, {}, "segments overlap"),
        (0xFFFFF001, {"shared": True}, "device or object already in use"),
        (0x5F800001, {"ceiling": 0x5F800000}, "segments overlap"),
        (TOP + 8193, {"limit": 8192}, "virtual memory allocation failed"),
    ],
)
def test_refusals_and_their_order(address, changes, error):
    assert segment(**changes).plan9_brk(address) == Move(address, TOP, TOP, -1, error)


@pytest.mark.parametrize(
    ("address", "changes"),
    [
        (TOP - 4095, {"shared": True}),
        (TOP + 1, {"shared": True}),
        (0x5F800000, {"ceiling": 0x5F800000}),
        (TOP + 8192, {"limit": 8192}),
    ],
)
def test_the_request_just_short_of_each_refusal(address, changes):
    assert segment(**changes).plan9_brk(address).result == 0


def test_an_injected_failure_waits_for_growth_and_happens_once():
    kernel = segment()
    kernel.refuse_next = True
    errors = [kernel.plan9_brk(address).error for address in (TOP, BASE, TOP, TOP)]
    assert errors == ["", "", "kernel allocate failed", ""]


def test_sbrk_keeps_the_break_to_the_byte():
    kernel = segment(top=START, limit=100)
    results = [kernel.sbrk(increment).result for increment in (3, 0, 98, 97, -101, -100, 0)]
    assert results == [START, START + 3, -1, START + 3, -1, START + 100, START]


def test_linux_answers_with_the_break_whether_it_moved_or_not():
    kernel = segment(top=START, limit=100)
    results = [kernel.linux_brk(a).result for a in (0, START + 7, START + 101, START - 1, START)]
    assert results == [START, START + 7, START + 7, START + 7, START]


def test_memory_is_resized_by_whole_pages_only():
    resized = []
    kernel = segment(top=START, resize=resized.append)
    for increment in 8, 4096, -8, -4096:
        kernel.sbrk(increment)
    assert resized == [TOP + 4096, TOP]


def test_a_request_in_the_last_page_wraps_and_gives_back_everything():
    kernel = segment()
    assert (kernel.plan9_brk(0xFFFFF001).result, kernel.top) == (0, kernel.base)
