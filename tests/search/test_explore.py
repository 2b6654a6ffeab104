import json

import pytest

import brklab
from brklab._search.generate.enumeration import count_orders, enumerate_orders
from brklab._trace.steps import block_name, format_step


def every_order(sizes, calls, live=(), made=0):
    """The plain recursive definition."""
    if not calls:
        yield ()
        return
    name = block_name(made)
    for size in sizes:
        for rest in every_order(sizes, calls - 1, (*live, name), made + 1):
            yield f"{name} = alloc({size})", *rest
    for block in live:
        for rest in every_order(sizes, calls - 1, tuple(b for b in live if b != block), made):
            yield f"free({block})", *rest


@pytest.mark.parametrize(("sizes", "depth"), [((5,), 1), ((5,), 9), ((1, 2), 6), ((1, 2, 3), 6)])
def test_the_orders_that_run_are_exactly_all_of_them(sizes, depth):
    made = [
        tuple(map(format_step, batch.case(index)))
        for batch in enumerate_orders(sizes, depth)
        for index in range(batch.shape.cases)
    ]
    assert made == list(every_order(sizes, depth))
    assert len(made) == count_orders(len(sizes), depth)


@pytest.mark.slow
def test_three_sizes_give_331452_orders_of_eight_calls():
    assert count_orders(3, 8) == sum(1 for _ in every_order((1, 2, 3), 8)) == 331_452


@pytest.mark.slow
def test_the_shortest_failures_come_first_with_the_count(cli, tmp_path, target):
    arguments = "--depth", 6, "--sizes", "4096,8K,100", "--target", target, "--json", "r.json"
    done = cli("explore", "arena-doubling", *arguments)
    assert done.returncode == 1
    assert f"{count_orders(3, 6):,} orders of exactly 6 calls" in done.stdout
    [run] = json.loads((tmp_path / "r.json").read_text())["runs"]
    lengths = {finding["check"]: len(finding["steps"]) for finding in run["findings"]}
    assert list(lengths.values()) == sorted(lengths.values())
    assert lengths == {
        "page-rounding": 1,
        "last-block-free": 2,
        "live-above-break": 3,
        "overlap": 4,
        "not-zeroed": 4,
        "refused-shrink": 4,
    }


@pytest.mark.slow
def test_a_fault_deeper_than_the_bound_is_not_claimed():
    def explore(depth):
        return brklab.explore("arena-stuck-search", depth, [1, 4097], targets=["386"], jobs=1)

    assert explore(6).passed
    assert [(f.check, len(f.steps)) for f in explore(7).findings] == [("hang", 7)]


@pytest.mark.sampled(2)
@pytest.mark.parametrize(
    ("options", "message"),
    [
        (["--depth", "30"], "past the limit of 1,000,000,000 orders"),
        (["--depth", "1000000"], "past the limit"),
        (["--depth", "0"], "at least 1"),
        (["--depth", "3", "--sizes", "1,two"], "'two' is not a size"),
    ],
)
def test_bad_bounds_are_refused(cli, options, message):
    done = cli("explore", "arena-freelist", "--target", "386", *options)
    assert done.returncode == 2
    assert message in done.stderr
