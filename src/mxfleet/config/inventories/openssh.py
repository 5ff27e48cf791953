"""Reads an OpenSSH config the way that `ssh` does, but never runs anything in it.

asyncssh's parser is not used, because it runs `Match exec` and reads the file again for each host.
"""

import glob
import os
import re
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field, replace
from getpass import getuser
from pathlib import Path

from mxfleet.config.inventories.openssh_syntax import (
    IGNORED_KEYWORDS,
    MAX_WILDCARDS,
    TOO_MANY_WILDCARDS,
    Patterns,
    split_line,
    split_words,
)
from mxfleet.config.inventories.source import Host, Unsupported, check_count, read_source
from mxfleet.config.parsing.fields import LoadContext
from mxfleet.config.problems import ConfigError, Problem

MAX_SIZE = 4 * 1024 * 1024  # With the files that it includes.
MAX_FILES = 1000
MAX_DEPTH = 16  # Of `Include`, as in ssh.

_ONE_WORD = ("hostname", "port", "user", "identityfile", "proxyjump", "canonicalizehostname")
_MATCH_FLAGS = ("all", "canonical", "final")


@dataclass(frozen=True)
class _Criterion:
    """One test of a `Match` line. A `Host` line is a test of the kind `name`."""

    kind: str
    patterns: Patterns
    negated: bool = False


@dataclass
class _Block:
    """Lines that apply under the same criteria, which include those around their `Include`."""

    criteria: tuple[_Criterion, ...]
    place: str
    options: dict[str, str] = field(default_factory=dict)
    keys: list[str] = field(default_factory=list)


class SshConfig:
    """A parsed config. `login` has the port and the user for hosts that it gives none."""

    def __init__(self, context: LoadContext, path: Path, login: Mapping[str, str]) -> None:
        """Read the file and those that it includes. Raises `ConfigError`."""
        self._context, self._folder, self._login = context, path.parent, login
        self._blocks: list[_Block] = []
        self._declared: dict[str, tuple[Host, tuple[_Criterion, ...]]] = {}
        self._ignored = Patterns(())
        self._size = self._files = self._wildcards = 0
        self._two_passes = False
        self._file = self._read(path, (), 0)
        check_count(self._file, len(self._declared))
        # A host's blocks are looked up by its name, so that the time is linear in the hosts.
        self._by_name: dict[str, list[int]] = {}
        self._general: list[int] = []
        for number, block in enumerate(self._blocks):
            exact = [c for c in block.criteria if c.kind == "name" and not c.patterns.wildcards]
            for name in exact[-1].patterns.names if exact else ():
                self._by_name.setdefault(name, []).append(number)
            if not exact and (block.options or block.keys):
                self._general.append(number)
        if len(self._general) > MAX_WILDCARDS:
            raise ConfigError(Problem(self._file, None, "", TOO_MANY_WILDCARDS))

    def hosts(self) -> Iterator[Host]:
        """Yield each host that a `Host` line names without a wildcard."""
        for name, (host, criteria) in self._declared.items():
            if self._applies(criteria, name, name, {}, final=False) is False:
                why = "its Host line never applies to it; move a line above it, such as an Include"
                yield replace(host, left_out=why)
            else:
                yield self.look_up(name)

    def look_up(self, name: str) -> Host:
        """Return what ssh would use for this name, whether or not a `Host` line has it."""
        host = self._declared[name][0] if name in self._declared else Host(name, self._file)
        options: dict[str, str] = {}
        keys: list[str] = []
        try:
            self._apply(name, name, options, keys, final=False)
            address = _address(name, options).lower()
            if self._two_passes:
                options["hostname"] = address.replace("%", "%%")
                self._apply(name, address, options, keys, final=True)
            if options.get("canonicalizehostname", "no").lower() not in ("no", "false"):
                raise Unsupported("CanonicalizeHostname needs DNS to choose its address; remove it")
            port, user = options.get("port", ""), options.get("user", "")
            tokens = {"h": address, "n": name, "p": port or self._login["port"]}
            tokens["r"] = user or self._login["user"]
            jump = _expand("ProxyJump", options.get("proxyjump", ""), tokens)
            paths = tuple(self._key_path(key, tokens) for key in keys if key.lower() != "none")
        except Unsupported as error:
            return replace(host, left_out=str(error))
        return replace(host, address=address, port=port, user=user, keys=paths, proxy_jump=jump)

    def _key_path(self, written: str, tokens: Mapping[str, str]) -> str:
        if "%" in written:
            own = {"d": str(Path.home()), "u": getuser() if "%u" in written else ""}
            written = _expand("IdentityFile", written, {**tokens, **own})
        return os.path.join(self._folder, os.path.expanduser(written))  # noqa: PTH111, PTH118

    def _apply(
        self, alias: str, name: str, options: dict[str, str], keys: list[str], *, final: bool
    ) -> None:
        """Make one pass over the blocks, in which `Host` lines are matched with `name`."""
        for number in sorted((*self._general, *self._by_name.get(name, ()))):
            block = self._blocks[number]
            applies = self._applies(block.criteria, alias, name, options, final=final)
            if applies is False:
                continue
            new = {key: value for key, value in block.options.items() if key not in options}
            if applies is None and new:
                raise Unsupported(
                    f"it depends on the Match at {block.place}, which is never run or tested; "
                    "use Host, or Match host"
                )
            if "unknown" in new:
                raise Unsupported(f"{new['unknown']}; correct it, or list it in IgnoreUnknown")
            if new.get("proxyjump") == "":
                raise Unsupported("it has a ProxyCommand, which is never run; use ProxyJump")
            options |= new
            keys += block.keys if applies else ()

    def _applies(
        self,
        criteria: tuple[_Criterion, ...],
        alias: str,
        name: str,
        options: Mapping[str, str],
        *,
        final: bool,
    ) -> bool | None:
        """Whether all the criteria hold, or None if only ssh itself could tell."""
        result: bool | None = True
        for each in criteria:
            match each.kind:
                case "name":
                    holds = each.patterns.match(name)
                case "host":
                    holds = each.patterns.match(_address(alias, options).lower())
                case "originalhost":
                    holds = each.patterns.match(alias.lower())
                case "user" if user := options.get("user", self._login["user"]):
                    holds = each.patterns.match(user)
                case "all" | "canonical" | "final":
                    holds = final or each.kind == "all"
                case _:
                    result = None
                    continue
            if holds == each.negated:
                return False
        return result

    def _read(self, path: Path, outer: tuple[_Criterion, ...], depth: int) -> str:
        """Add a file's blocks, and return its name for messages."""
        file, text = read_source(self._context, path, MAX_SIZE)
        self._size, self._files = self._size + len(text), self._files + 1
        if self._size > MAX_SIZE or self._files > MAX_FILES or depth > MAX_DEPTH:
            why = (
                f"Include goes past {MAX_DEPTH} levels, {MAX_FILES:,} files or {MAX_SIZE >> 20} "
                "MiB here; see whether a file includes itself"
            )
            raise ConfigError(Problem(file, None, "", why))
        self._blocks.append(_Block(outer, self._blocks[-1].place if depth else file))
        for number, line in enumerate(text.split("\n"), 1):
            keyword, rest = split_line(line)
            try:
                if keyword == "include":
                    self._include(_arguments(rest), depth, Problem(file, number, "Include", ""))
                elif keyword in ("host", "match"):
                    self._begin(keyword, _arguments(rest), outer, Host("", file, number))
                elif keyword and not keyword.startswith("#"):
                    self._option(keyword, rest, f"{file}:{number}")
            except ValueError as error:
                raise ConfigError(Problem(file, number, keyword[:60], str(error))) from None
        return file

    def _include(self, patterns: list[str], depth: int, at: Problem) -> None:
        around = self._blocks[-1]
        for pattern in patterns:
            found = glob.glob(os.path.expanduser(pattern), root_dir=self._folder)  # noqa: PTH111, PTH207
            if not found:
                why = f"no file matches {pattern[:100]}; give a path relative to {self._folder}"
                self._context.warnings.append(replace(at, message=why))
            for name in sorted(found):
                if not (path := (self._folder / name).resolve()).is_dir():
                    self._read(path, around.criteria, depth + 1)
                    self._blocks.append(_Block(around.criteria, around.place))

    def _begin(
        self, keyword: str, words: list[str], outer: tuple[_Criterion, ...], at: Host
    ) -> None:
        own = [_Criterion("name", Patterns(words))] if keyword == "host" else list(_match(words))
        criteria = (*outer, *own)
        self._blocks.append(_Block(criteria, f"{at.file}:{at.line}"))
        self._wildcards += sum(each.patterns.wildcards + (each.kind != "name") for each in own)
        if self._wildcards > MAX_WILDCARDS:
            raise ValueError(TOO_MANY_WILDCARDS)
        self._two_passes |= any(each.kind == "final" for each in own)
        for name in own[0].patterns.names if keyword == "host" else ():
            known = self._declared.get(name)
            if not known or self._applies(known[1], name, name, {}, final=False) is False:
                self._declared[name] = replace(at, name=name), criteria

    def _option(self, keyword: str, rest: str, place: str) -> None:
        block = self._blocks[-1]
        if keyword in _ONE_WORD:
            value, *others = _arguments(rest)
            if others:
                raise ValueError("takes one value; put it in quotes if it has a space")
            if keyword == "identityfile":
                block.keys.append(value)
            else:
                block.options.setdefault(keyword, value)
        elif keyword == "proxycommand":  # Of this and ProxyJump, the first wins.
            block.options.setdefault("proxyjump", "none" if rest.lower() == "none" else "")
        elif keyword == "ignoreunknown":
            self._ignored = Patterns(_arguments(rest)[0].lower().split(","))
        elif not IGNORED_KEYWORDS.fullmatch(keyword) and not self._ignored.match(keyword):
            block.options.setdefault("unknown", f"{place} has an unknown keyword")


def _arguments(text: str) -> list[str]:
    if not (words := split_words(text)) or not all(words):
        raise ValueError("has no value; give it one, or remove the line")
    return words


def _match(words: list[str]) -> Iterator[_Criterion]:
    rest = iter(words)
    for word in rest:
        kind, _, value = word.removeprefix("!").partition("=")
        kind = kind.lower()
        if kind not in _MATCH_FLAGS and not (value := value or next(rest, "")):
            raise ValueError("has a test without a value; give it one")
        tested = value if kind == "user" else value.lower() if kind.endswith("host") else ""
        known = kind if kind != "name" else ""
        yield _Criterion(known, Patterns(tested.split(",")), word.startswith("!"))


def _address(name: str, options: Mapping[str, str]) -> str:
    return _expand("HostName", options.get("hostname", "%h"), {"h": name})


def _expand(keyword: str, text: str, tokens: Mapping[str, str]) -> str:
    def value(token: re.Match[str]) -> str:
        if token[1] != "%" and not tokens.get(token[1]):
            raise Unsupported(f"{keyword} has {token[0]}, which has no value here; write it out")
        return tokens.get(token[1], "%")

    return re.sub("%(.?)", value, text)
