"""Folders of files, under git or not, for a workspace to read."""

import subprocess

import pytest

SHOP = {
    "README.md": "# Shop\nIt sells things.\n",
    "shop/invoice.py": "from shop.money import Cents\n\ndef invoice_total(lines) -> Cents: ...\n",
    "shop/money.py": "class Cents(int): ...\n",
    "shop/avatar.py": "def resize_avatar(): ...\n",
    "shop/levy.py": "VAT_RATE = 21\n",
}


class Tree:
    def __init__(self, root):
        self.root = root
        root.mkdir(parents=True)

    def write(self, files):
        for name, content in files.items():
            path = self.root / name
            path.parent.mkdir(parents=True, exist_ok=True)
            path.write_bytes(content if isinstance(content, bytes) else content.encode())
        return self

    def git(self, *arguments):
        settings = "user.name=A", "user.email=a@example.org", "commit.gpgSign=false"
        options = [word for setting in settings for word in ("-c", setting)]
        subprocess.run(["git", "-C", self.root, *options, *arguments], check=True)

    def commit(self, subject="Begin"):
        if not (self.root / ".git").exists():
            self.git("init", "-qb", "billing")
        self.git("add", "-A")
        self.git("commit", "-qm", subject, "--allow-empty")
        return self

    def repo(self, **settings):
        from mxfleet.workspace.repo import Repo

        return Repo("shop", self.root, **settings)


@pytest.fixture
def tree(tmp_path):
    return Tree(tmp_path.resolve() / "shop")
