import os

import pytest
from kit.trees import Tree

from mxfleet.workspace.listing import list_files
from mxfleet.workspace.repo import read_text

KEY = "-----BEGIN OPENSSH PRIVATE KEY-----\n" + "b3BlbnNzaC1rZXk" * 5 + "\n"
LEFT_OUT = {
    **dict.fromkeys((".env", "api/.env.local", "prod.env", "id_ed25519", "tls/site.pem"), "x"),
    **dict.fromkeys((".ssh/config", "secrets.yaml", ".netrc", "go.sum", "uv.lock"), "x"),
    **dict.fromkeys(("package-lock.json", "logo.PNG", "app.min.js", "generated/a.py"), "x"),
    **{f"web/{name}/a.js": "x" for name in ("node_modules", "vendor", "dist", "build")},
    "__pycache__/a.txt": "x",
    "venv/lib/python3.12/site-packages/six.py": "x",
    "notes/draft.tmp": "x",
    "blob.txt": b"ab\0cd",
    "deploy": KEY,
    "line\nbreak.py": "x",
}
KEPT = {
    ".gitignore": "generated/\n*.tmp\n[\n",
    "notes/.gitignore": "!kept.tmp\n",
    "notes/kept.tmp": "x",
    "notes/año nuevo.md": "é",
    ".env.example": "A=",
    "secrets.py": 'HEADER = "-----BEGIN RSA PRIVATE KEY-----"\n',
    "build.py": "",
    "latin.txt": b"caf\xe9",
}


@pytest.mark.parametrize("under_git", [True, False])
def test_only_what_is_worth_reading_is_listed(tree, under_git):
    tree.write(LEFT_OUT | KEPT)
    os.mkfifo(tree.root / "pipe")
    if under_git:
        tree.commit()
    assert list_files(tree.repo()) == sorted(KEPT)


@pytest.mark.parametrize("under_git", [True, False])
def test_no_link_leads_out_or_to_a_secret(tree, under_git):
    outside = Tree(tree.root.parent / "outside").write({"a.txt": "x"}).root
    tree.write({"a.py": "x", ".env": "x", "fleet/config.yaml": "x", "data/log": "x"})
    links = {"out": outside, "out.txt": outside / "a.txt", "env.txt": ".env", "loop": "loop"}
    for name, target in (links | {"log.txt": "data/log", "alias.py": "a.py", "up": "."}).items():
        (tree.root / name).symlink_to(target)
    (tree.root / "twin.yaml").hardlink_to(tree.root / "fleet/config.yaml")
    if under_git:
        tree.commit()
    repo = tree.repo(private=(tree.root / "fleet/config.yaml", tree.root / "data"))
    assert list_files(repo) == ["a.py", "alias.py"]
    for path in ("out/a.txt", "../outside/a.txt", "env.txt", "log.txt", "twin.yaml", ".git/HEAD"):
        assert read_text(repo, path, 100) is None


def test_git_s_list_has_new_files_and_nested_repos_but_no_deleted_files(tree):
    tree.write({"gone.py": "x", "a.py": "x"}).commit().write({"new.py": "x"})
    (tree.root / "gone.py").unlink()
    Tree(tree.root / "inner").write({"b.py": "x"}).commit()
    assert list_files(tree.repo()) == ["a.py", "inner/b.py", "new.py"]


def test_a_folder_inside_a_repo_is_listed_from_itself_even_if_ignored(tree):
    tree.write({".gitignore": "notes/\n*.log\n", "a.py": "x"}).commit()
    for name, listed in (("notes", ["a.md", "b.log"]), ("docs", ["a.md"])):
        inner = Tree(tree.root / name).write({"a.md": "x", "b.log": "x"})
        assert list_files(inner.repo()) == listed


def test_the_operator_can_exclude_more(tree):
    tree.write(dict.fromkeys(("a.py", "a.csv", "old/b.py", "src/old/c.py"), "x"))
    assert list_files(tree.repo(exclude=("/old/", "*.csv"))) == ["a.py", "src/old/c.py"]
