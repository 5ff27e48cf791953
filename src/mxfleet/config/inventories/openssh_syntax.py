"""The words, patterns and keywords of an OpenSSH config, as ssh_config(5) defines them."""

import re
from collections.abc import Iterable
from fnmatch import translate

MAX_WILDCARDS = 500  # Each is tried on every host.
TOO_MANY_WILDCARDS = f"has more than {MAX_WILDCARDS} wildcards and Match tests; remove some"

_LINE = re.compile(r"""\s*"?([^\s="]*)"?\s*=?\s*(.*)""", re.DOTALL)
_WORD = re.compile(r"""(?:\\['"\\ ]|[^\s'"]|"(?:\\.|[^"])*+"|'(?:\\.|[^'])*+')++|(['"])""")
_PIECE = re.compile(r"""\\(['"\\ ])|"((?:\\.|[^"])*+)"|'((?:\\.|[^'])*+)'""")

# The keywords that do not decide where ssh connects, or as whom. They are listed so that a
# misspelt `HostName` is not skipped like one of them.
IGNORED_KEYWORDS = re.compile(
    r"""addkeystoagent|addressfamily|batchmode|bind(?:address|interface)|canonical\w+
    |casignaturealgorithms|certificatefile|channeltimeout|checkhostip|ciphers?|clearallforwardings
    |compression(?:level)?|connectionattempts|connecttimeout|control(?:master|path|persist)
    |(?:dynamic|local|remote)forward|enable\w+|escapechar|exitonforwardfailure|fingerprinthash
    |forkafterauthentication|forward\w+|gatewayports|(?:global|user)knownhostsfile2?|gssapi\w+
    |hashknownhosts|hostbased\w+|hostkey(?:algorithms|alias)|identitiesonly|identityagent|ipqos
    |\w+authentications?|kbdinteractivedevices|(?:tcp)?keepalive|kexalgorithms|knownhostscommand
    |(?:permit)?localcommand|log(?:level|verbose)|macs|nohostauthenticationforlocalhost
    |numberofpasswordprompts|obscurekeystroketiming|permitremoteopen|(?:pkcs11|securitykey)provider
    |protocol|proxyusefdpass|pubkey\w+|refuseconnection|rekeylimit|remotecommand|requesttty
    |requiredrsasize|revokedhostkeys|(?:send|set)env|serveralive\w+|sessiontype|stdinnull
    |streamlocal\w+|stricthostkeychecking|syslogfacility|tag|tunnel(?:device)?|updatehostkeys
    |use(?:keychain|roaming|privilegedport)|verifyhostkeydns|versionaddendum|visualhostkey
    |warnweakcrypto|xauthlocation""",
    re.VERBOSE,
)


def split_line(line: str) -> tuple[str, str]:
    """Split `Key value` or `Key=value` into the keyword, in lower case, and the rest."""
    keyword, rest = _LINE.findall(line)[0]
    return keyword.lower(), rest.strip()


def split_words(text: str) -> list[str]:
    """Split a line's arguments, up to a comment. Raises `ValueError` if a quote is not closed."""
    words = []
    for word in _WORD.finditer(text):
        if word[0].startswith("#"):
            break
        if word[1]:
            raise ValueError("has a quote that is not closed; close it")
        words.append(_PIECE.sub(_unquote, word[0]))
    return words


def _unquote(piece: re.Match[str]) -> str:
    return piece[1] or re.sub(r"""\\(['"\\])""", r"\1", piece[2] or piece[3] or "")


class Patterns:
    """A list of names with `*` and `?`. A text matches if one fits, and none after a `!` does."""

    def __init__(self, patterns: Iterable[str]) -> None:
        listed = dict.fromkeys(patterns)
        wild = [each for each in listed if each.startswith("!") or "*" in each or "?" in each]
        if len(wild) > MAX_WILDCARDS:
            raise ValueError(TOO_MANY_WILDCARDS)
        self.wildcards = len(wild)
        self._include = _compile(each for each in wild if not each.startswith("!"))
        self._exclude = _compile(each[1:] for each in wild if each.startswith("!"))
        for each in wild:
            del listed[each]
        self.names = listed.keys()  # Those without a wildcard, in order.

    def match(self, text: str) -> bool:
        """Whether the text matches, in the same letter case."""
        included = text in self.names or bool(self._include.match(text))
        return included and not self._exclude.match(text)


def _compile(globs: Iterable[str]) -> re.Pattern[str]:
    return re.compile("|".join(translate(each.replace("[", "[[]")) for each in globs) or "(?!)")
