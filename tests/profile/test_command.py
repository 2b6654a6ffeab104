import json

GOOD = "heap profile: 3: 192 [4: 256] @ heap/2\n3: 192 [4: 256] @ 0x204\n"
CUT = GOOD.replace("3: 192 [4: 256] @ h", "4: 256 [5: 320] @ h")


def test_check_explains_an_error_and_exits_1(cli, saved):
    saved("\x1b[2Jtitle\n" + GOOD)
    done = cli("profile", "check", "in.heap", "--json", "-")
    assert done.returncode == 1
    report = json.loads(done.stdout)
    assert (report["version"], report["totals"]["inuse_space"]) == (1, 192)
    [finding] = report["findings"]
    assert (finding["check"], finding["level"], finding["line"]) == ("banner", "error", 1)
    for words in "error[banner]", "in.heap:1", finding["cause"], finding["remedy"], "FAILED":
        assert words in done.stderr
    assert "\x1b" not in done.stderr


def test_a_warning_exits_0_and_quiet_prints_findings_only(cli):
    warned = cli("profile", "check", "-", "--quiet", input=CUT)
    assert warned.returncode == 0
    assert "warning[header-sum]" in warned.stdout
    assert cli("profile", "check", "-", "--quiet", input=GOOD).stdout == ""


def test_repair_says_what_it_could_not_do_and_marks_estimates(cli, saved, tmp_path):
    saved(CUT)
    refused = cli("profile", "repair", "in.heap", "-o", "out.heap")
    assert refused.returncode == 1
    assert "cannot be repaired" in refused.stdout
    assert not (tmp_path / "out.heap").exists()
    estimated = cli("profile", "repair", "in.heap", "-o", "-", "--estimate")
    assert estimated.returncode == 0
    assert "# brklab estimate: " in estimated.stdout
    assert "estimate[header-sum]" in estimated.stderr


def test_bad_usage_exits_2_and_spares_the_input(cli, saved):
    path = saved(GOOD)
    assert cli("profile", "check", "missing").returncode == 2
    assert cli("profile", "check", "in.heap", "--json", "in.heap").returncode == 2
    assert cli("profile", "repair", "in.heap", "-o", "x", "--json", "x").returncode == 2
    assert path.read_text() == GOOD
