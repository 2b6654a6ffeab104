from brklab._search.shrink import Shrinker
from brklab._trace.case import Case, Conditions
from brklab._trace.script import parse_script, unrolled
from brklab._trace.steps import format_step

USUAL = Conditions("private", 1 << 24)


def shrunk(text, fails, conditions=USUAL):
    def attempt(case):
        lengths = range(1, len(case.steps) + 1)
        return next((n for n in lengths if fails(case.steps[:n], case.conditions)), None), 1

    case = Shrinker(Case(parse_script(text, "a test").steps, conditions), attempt, USUAL).shrink()
    return [format_step(step) for step in case.steps], case.conditions


def test_a_size_ends_on_its_exact_boundary_and_other_calls_go():
    def fails(steps, _conditions):
        return steps[-1].size >= 4081

    text = "a = alloc(7); b = calloc(3, 9); free(a); c = realloc(b, 70000)"
    assert shrunk(text, fails)[0] == ["a = alloc(4081)"]


def test_sizes_that_must_be_equal_fall_together():
    def fails(steps, _conditions):
        return len(steps) > 1 and steps[-1].size == steps[-2].size >= 37

    text = "a = alloc(5); b = alloc(900); c = alloc(900)"
    assert shrunk(text, fails)[0] == ["a = alloc(37)", "b = alloc(37)"]


def test_two_calls_become_one_where_only_their_sum_matters():
    def fails(steps, _conditions):
        return sum(step.size for step in steps) > 1000

    assert shrunk("a = alloc(600); b = alloc(600)", fails)[0] == ["a = alloc(1001)"]


def test_only_the_settings_that_matter_stay():
    def fails(_steps, conditions):
        return conditions.segment == "shared"

    _, conditions = shrunk("a = alloc(8)", fails, Conditions("shared", 4096, 3))
    assert conditions == Conditions("shared", USUAL.limit)


def test_a_long_run_in_the_middle_becomes_a_repeat():
    def fails(steps, _conditions):
        made = [step for _, step in unrolled(steps)]
        is_held = made and made[0].size > 100 and all(step.block != made[0].name for step in made)
        is_alone = sum(step.size > 100 for step in made) == 1
        return is_held and is_alone and sum(step.op == "free" for step in made) >= 50

    text = "k = alloc(500); " + "a = alloc(8); free(a)\n" * 60
    cycle = ["b = alloc(1)", "free(b)", "repeat(49)"]
    assert shrunk(text, fails)[0] == ["a = alloc(101)", "repeat(0)", *cycle]
