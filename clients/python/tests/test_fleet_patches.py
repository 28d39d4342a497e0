"""What a job's patch holds, and what making it must never run."""

import asyncio
import subprocess
from pathlib import Path

import pytest
from support import git, repository

from kinet.fleet.checkout import Checkout, GitError
from kinet.fleet.job import FleetError, Parcel
from kinet.fleet.repository import Repository
from kinet.fleet.store import Store

FILES = {"kept": "1\n", "gone": "2\n", "dos.txt": "a\r\n", ".gitignore": "*.log\n"}
AS_AGENT = 'git() { command git -c user.name=A -c user.email=a@example.com "$@"; }\n'


def patch_after(script: str, origin: Path, branch: str | None = None) -> bytes:
    (origin.parent / "job").mkdir()
    checkout = Checkout(origin.parent / "job", Repository(str(origin), branch))
    asyncio.run(checkout.clone(1))
    subprocess.run(["sh", "-ec", AS_AGENT + script], cwd=checkout.tree, check=True)
    return asyncio.run(checkout.patch())[0]


def test_it_holds_new_binary_committed_and_nested_files(tmp_path: Path) -> None:
    origin = repository(tmp_path / "origin", FILES)
    script = r"""
echo 3 >>kept; rm gone; echo f >forced.log; git add --all; git add -f forced.log; git commit -qm Work
printf '\000\377' >'bin ary'; printf 'caf\351\n' >latin; echo x >junk.log; ln -s kept link; chmod +x kept
git init -q nested; echo n >nested/file; echo '* text=auto -diff' >.gitattributes
"""
    patch = patch_after(script, origin)
    assert b"\n+3\n" in patch and b"dos.txt" not in patch and b"junk.log" not in patch
    (tmp_path / "patch").write_bytes(patch)
    git(origin, "apply", str(tmp_path / "patch"))
    read = [(origin / name).read_bytes() for name in ("link", "forced.log", "bin ary", "latin", "nested/file")]
    assert read == [b"1\n3\n", b"f\n", b"\0\xff", b"caf\xe9\n", b"n\n"]
    assert not (origin / "gone").exists() and (origin / "kept").stat().st_mode & 0o100


def test_nothing_that_the_agent_configured_runs(tmp_path: Path, monkeypatch: pytest.MonkeyPatch) -> None:
    origin, trap = repository(tmp_path / "origin", FILES), tmp_path / "trap"
    trap.write_text(f"#!/bin/sh\ntouch {tmp_path}/sprung\n")
    trap.chmod(0o755)
    monkeypatch.setenv("HOME", str(tmp_path))
    script = f"""
git init -q sub; echo s >sub/file; git -C sub add file; git -C sub commit -qm Sub; git add sub 2>/dev/null
echo changed | tee kept >sub/file; echo '* filter=x diff=x' | tee .gitattributes >sub/.gitattributes
for config in .git/config sub/.git/config ~/.gitconfig; do
    for key in core.fsmonitor filter.x.clean diff.x.textconv diff.external; do git config -f $config $key {trap}; done
done
mkdir -p .git/hooks; cp {trap} .git/hooks/post-index-change
"""
    assert patch_after(script, origin).count(b"+changed") == 2
    assert not (tmp_path / "sprung").exists()


def test_a_branch_with_no_change_gives_no_patch(tmp_path: Path) -> None:
    origin = repository(tmp_path / "origin", FILES)
    git(origin, "branch", "next")
    git(origin, "commit", "--quiet", "--allow-empty", "--message=Later")
    assert patch_after('test "$(git log --format=%s)" = Start', origin, "next") == b""


def test_an_empty_repository_is_named(tmp_path: Path) -> None:
    git(tmp_path, "init", "--quiet", "empty")
    with pytest.raises(GitError, match="no commit"):
        patch_after("true", tmp_path / "empty")


@pytest.mark.parametrize(
    "text",
    ["--upload-pack=true", "ext::sh -c true", "ssh://-oProxyCommand=true/x", "a#--orphan", "a\nb", "", "s3://bucket"]
    + ["https://me:MADE-UP@example.com/a", "https://MADE-UP@example.com/a", "https://example.com/a?token=MADE-UP"],
)
def test_a_location_that_is_an_option_or_holds_a_key_is_refused(text: str) -> None:
    with pytest.raises(FleetError) as raised:
        Repository.parse(text)
    assert "MADE-UP" not in str(raised.value)


@pytest.mark.parametrize("text", ["git@example.com:a/b.git", "ssh://git@example.com:22/b#next", "https://[::1]/b/"])
def test_the_usual_locations_pass_unchanged(text: str) -> None:
    parsed = Repository.parse(text).absolute()
    assert (str(parsed), parsed.short_name()) == (text, "b")


def test_the_store_takes_only_what_is_large(tmp_path: Path) -> None:
    store, large = Store(str(tmp_path / "store")), b"x" * (3 << 20)
    for data in (b"", b"text", b"\xff", large):
        assert store.unpack(store.pack(data, "It"), "It") == data
    assert [path.read_bytes() for path in (tmp_path / "store").iterdir()] == [large]
    with pytest.raises(FleetError, match="--store"):
        Store(None).pack(large, "It")
    with pytest.raises(FleetError, match="missing"):
        store.unpack(Parcel(stored="../store"), "It")
