import os

import pytest


@pytest.fixture
def files(system, run):
    """Runs commands in the guest, and compares what each prints with what is expected."""

    def check(script, *options):
        done = run(*options, system, "files", *(command for command, _ in script))
        printed = done.stdout.splitlines()
        assert list(zip((command for command, _ in script), printed, strict=True)) == script

    return check


@pytest.fixture
def folder(tmp_path):
    (tmp_path / "secret").write_text("secret")
    folder = tmp_path / "granted"
    (folder / "sub").mkdir(parents=True)
    (folder / "sub" / "file").write_text("text")
    (folder / "inner").symlink_to("sub/file")
    (folder / "out").symlink_to("../secret")
    (folder / "up").symlink_to(tmp_path)
    (folder / "dangling").symlink_to("../planted")
    (folder / "loop").symlink_to("loop")
    os.mkfifo(folder / "fifo")
    return folder


CHANGES = [
    ("mkdir:new", "ok"),
    ("mkdir:new", "failed"),
    ("write:new/a:first", "ok"),
    ("write:new/a:text", "ok"),
    ("rename:new/a:new/b", "ok"),
    ("read:new/a", "missing"),
    ("truncate:new/b", "ok"),
    ("read:new/../new/b", "te"),
    ("read:new/b/", "failed"),
    ("list:new/b/..", "failed"),
    ("cd:new/b", "failed"),
    ("list:new/", "b"),
    ("remove:new", "failed"),
    ("chmod:new/b", "ok"),
    ("write:new/b:more", "denied"),
    ("remove:new/b", "ok"),
    ("remove:new", "ok"),
    ("write:kept:result", "ok"),
]


def test_files_live_in_memory(files, tmp_path):
    (tmp_path / "host").write_text("text")
    hidden = [(f"read:{tmp_path}/host", "missing"), ("read:host", "missing")]
    files([*hidden, ("cd:/tmp", "/tmp"), *CHANGES])
    assert not (tmp_path / "kept").exists()


@pytest.mark.slow
def test_the_kernel_has_its_own_files(files):
    script = [
        ("list:/proc/100", "note text"),
        ("read:#c/user", "glenda"),
        ("read:/proc/1", "missing"),
    ]
    files([*script, ("write:/dev/null:x", "ok"), ("write:/dev/pid:x", "denied")])


def test_a_granted_folder_is_read_only(files, folder):
    refused = ["write:new:x", "write:sub/file:x", "mkdir:new", "remove:inner", "rename:sub:new"]
    script = [("cd:.", str(folder)), ("read:sub/file", "text"), ("read:inner", "text")]
    script += [(command, "denied") for command in [*refused, "truncate:inner", "chmod:inner"]]
    files(script, "--dir", folder)
    assert (folder / "inner").read_text() == "text"
    assert not (folder / "new").exists()


@pytest.mark.slow
def test_a_writable_folder_keeps_changes(files, folder):
    files([*CHANGES, ("remove:inner", "ok")], "--dir", folder, "--writable")
    assert (folder / "kept").read_text() == "result"
    assert (folder / "sub" / "file").exists()
    assert not (folder / "inner").exists()


def test_no_name_or_link_leads_out(files, folder, tmp_path):
    script = [
        ("list:.", "inner sub"),
        ("read:../secret", "missing"),
        ("read:sub/../../secret", "missing"),
        (f"read:{tmp_path}/secret", "missing"),
        ("read:out", "denied"),
        ("read:up/secret", "denied"),
        ("list:up", "denied"),
        ("read:fifo", "denied"),
        ("read:loop", "failed"),
        ("write:out:x", "denied"),
        ("truncate:out", "denied"),
        ("write:up/planted:x", "denied"),
        ("write:dangling:x", "failed"),
        ("write:../planted:x", "ok"),
        ("rename:sub:..", "failed"),
        (f"rename:{folder}:{tmp_path}/moved", "denied"),
        (f"remove:{folder}", "denied"),
    ]
    files(script, "--dir", folder, "--writable")
    assert (tmp_path / "secret").read_text() == "secret"
    assert {path.name for path in tmp_path.iterdir()} == {"secret", "granted", "result.json"}


def test_the_guest_starts_where_the_user_is_if_that_is_inside(files, tmp_path):
    files([("cd:.", str(tmp_path))], "--dir", tmp_path.parent)
