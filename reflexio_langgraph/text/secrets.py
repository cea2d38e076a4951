"""Keeping credentials out of everything that is stored or logged.

A secret is known by its format, by the label before it, or by its place in a URL or a command.
The formats are those that gitleaks' rules describe. benchmarks/masking.py measures both errors.
"""

import re

MASK = "[secret]"

_PREFIXES = """
    sk|rk_(?:live|test|prod)|xai|gsk|hf|api_org|r8|lsv2|pplx|whsec|npm|pypi|gh[pousr]|github_pat
    |gl(?:pat|ptt|dt|rt|cbt|ft|imt|agent|oas|soat|ffct|c|sa)|xox[abeoprs]|xapp|do[opr]_v1|lin_api
    |shp(?:at|ca|pa|ss)|sq0(?:atp|csp)|ntn|pul|PMAK|rubygems|sntry[su]|dckr_pat|xkeysib|tvly|nvapi
    |pscale_(?:tkn|pw|oauth)|pcsk|sbp|sb_secret|fo1|HRKU|GOCSPX|NRAK|figd|ops|shippo_(?:live|test)
    |tfp|rdme|CLOJARS|AGE-SECRET-KEY
"""
_FORMATS = re.compile(
    rf"""
    -----BEGIN[A-Z\d ]{{0,30}}PRIVATE\ KEY[A-Z ]{{0,10}}-----[\s\S]*?(?:-----END[A-Z\d ]+-----|\Z)
    | (?:\b|(?<=\\[nt]))(?:
        (?P<prefixed>(?:{_PREFIXES})[-_][\w-]{{16,}}|(?:hv[sb]|ya29|dp\.pt|SG)\.[\w.-]{{24,}})
      | (?:AKIA|ASIA|ABIA|ACCA)[A-Z\d]{{16}} | AIza[\w-]{{30,}} | (?:ABSK|ATATT3)[\w+/=-]{{60,}}
      | (?:SK|dapi|key-)[\da-f]{{32}}\b | [\da-f]{{32}}-us\d\d?\b | \d{{8,10}}:AA[\w-]{{33}}
      | eyJ[\w-]{{8,2000}}\.[\w-]{{8,}}\.[\w-]*
      | (?<![\d.-])(?P<card>(?:4\d|5[1-5]|2[2-7]|3[0-8]|6[025])\d\d
        (?:\d{{10,12}}|(?:[ -]\d{{4}}){{3}}|[ -]\d{{6}}[ -]\d{{4,5}}))\b(?![.-]\d)
    )
    """,
    re.VERBOSE,
)
# Each keeps its first group, which says what the secret was for.
_COMMAND = r"\b[^\n|;]{0,400}? "
_PLACES = {
    "://": r"(://[^\s:/@]{0,200}:)[^\s/]{1,200}(?=@)",
    "hooks": r"((?:hooks\.slack\.com/services|discord\.com/api/webhooks)/)[\w/-]{24,}",
    "bearer|basic": r"(\b(?i:Bearer|Basic)\s+)(?=[\w.~+/=-]{0,64}[\d=])[\w.~+/=-]{16,}",
    "mysql|mariadb|7z": rf"(\b(?:mysql\w*|mariadb|7z){_COMMAND}-p)(?!\$)\S{{3,}}",
    "sshpass|login|mongo": rf"(\b(?:sshpass|docker login|mongo\w*){_COMMAND}-p ?)(?!\$)\S{{3,}}",
    "sqlcmd|redis-cli": rf"(\b(?:sqlcmd{_COMMAND}-P|redis-cli{_COMMAND}-a) ?)(?!\$)\S{{3,}}",
    "curl": rf"(\bcurl{_COMMAND}(?:-u|--user) ?[\"']?[^\s:]{{1,100}}:)(?!\$)[^\s\"']+",
    "password": r"((?:^|\s)[\"'`]?)(?=[^\s\d]{0,64}\d)[^\s\"'`]{6,64}"
    r"(?=[\"'`]? as (?:the|my|your) (?:new )?password\b)",
    "cookie:": r"((?i:cookie): )(?=\S+=)[^\n\"']{16,}",
}

_PASSWORD = (
    r"pass(?:word|wd|phrase|code|wort)|(?<=[_.-])pass|pass(?=\W?=)|\bpw|pwd|contraseña|mot de passe"
)
_PIN = r"\b(?:pin|cvv2?|cvc|otp|(?:security|verification|one-time|door|alarm|2fa) code)"
_API_KEY = (
    r"(?:api|access|secret|private|account|master|encryption|signing|licen[cs]e)[ _-]?key"
    r"|(?:api|auth|access|refresh|session|bearer|bot)[ _-]?token|(?<=[_-])token|secret|credentials?"
)
_LABEL = re.compile(
    rf"(?:(?P<password>{_PASSWORD})|(?P<pin>{_PIN})|(?P<api_key>{_API_KEY})"
    r"|key|token|\bauth(?:orization)?|\bsig(?:nature)?|identified by)"
    r"(?:[_-](?:base|value|\d))?(?![^\W_])"
)
_LABELLED = re.compile(
    r"""
    (?:\ (?:number|code))?(?:\ (?:for|of|to|on)(?:\ [\w.@'-]{1,40}){1,4}?(?=\ is\b|:))?
    [\\"'`*\]]{0,4}(?::\ ?\w{3,12}(?=\ =))?
    (?P<link>[ \t]{0,20}(?::=|=>|[:=>])(?!=)
      |\ (?:is|was|to|ist|es|est)(?:\ now)?:?(?=\s)|,(?=\ ?["'])|(?=\ ))
    \**\s{0,20}(?:token\ )?
    (?:\\{0,3}(?P<quote>["'`])(?P<quoted>[^\n]{1,400}?)\\{0,3}(?P=quote)
      |["'`]?(?P<bare>[^\s"'`;,<&\\]{1,4000}))
    """,
    re.IGNORECASE | re.VERBOSE,
)
_NOT_SECRET_KEY = re.compile(
    r"(?:primary|foreign|public|publishable|cache|idempotency|partition|sort|object|page|next)"
    r"[ _-]?\Z"
)
# What stands in for a value, in code or in prose.
_STAND_IN = re.compile(
    r"[\[<{($%*…].*|[\w.]+[(\[].*|[a-z_]+(?:\.[a-z_]+)+|[a-z_]*(?:pass|key|token|secret)(?:word)?"
    r"|your\b.*|your[_-].*|x+|\.+|none|null|true|false|str|string|[a-z]+(?:ed|ing|ly|ble)"
    r"|wrong|incorrect"
    r"|correct|right|invalid|valid|weak|strong|short|long|empty|blank|fine|ok|safe|secure|optional"
    r"|reset|set|lost|gone|the|same|different|secret|private|mandatory|case-sensitive|\w+-\w+ed",
    re.IGNORECASE,
)
_RANDOM_RUN = re.compile(r"[A-Za-z\d+/]{12,}")
_ENDS_CLAUSE = re.compile(r"[.!?)]?(?:[,;\n]|\s*\Z| (?:and|so|but|by the way|btw|if)\b)|[.!?] ")


def mask_secrets(text: str) -> str:
    """Mask well-known key formats, card numbers, and values that are labelled as credentials."""
    text = _FORMATS.sub(_unless_harmless, text)
    lowered = text.lower()
    for hints, pattern in _PLACES.items():
        if any(hint in lowered for hint in hints.split("|")):
            text = re.sub(pattern, rf"\1{MASK}", text)
    # Only ASCII is folded, so that every character keeps its place.
    lowered, kept, end = text.encode(errors="replace").lower().decode(), list[str](), 0
    for label in _LABEL.finditer(lowered):
        if label.start() >= end and (span := _secret_after(label, text)):
            kept += text[end : span[0]], MASK
            end = span[1]
    return "".join((*kept, text[end:]))


def names_a_secret(name: str) -> bool:
    """Whether an argument of this name holds a credential, whatever its value looks like."""
    names = rf"(?:{_PASSWORD}|{_PIN}|{_API_KEY}|^token|^authorization)$"
    return re.search(names, name.lower()) is not None


def _unless_harmless(found: re.Match[str]) -> str:
    if found["card"]:
        digits = [int(digit) for digit in reversed(re.findall(r"\d", found[0]))]
        luhn = sum(digits[::2]) + sum(sum(divmod(2 * digit, 10)) for digit in digits[1::2])
        return found[0] if luhn % 10 else MASK
    return found[0] if found["prefixed"] and not _looks_random(found[0]) else MASK


def _secret_after(label: re.Match[str], text: str) -> tuple[int, int] | None:
    found = _LABELLED.match(text, label.end())
    if not found or _NOT_SECRET_KEY.search(
        label.string[max(0, label.start() - 16) : label.start()]
    ):
        return None
    value = found["quoted"] or found["bare"].rstrip(".?)]}:")
    start = found.start("quoted" if found["quoted"] else "bare")
    span = start, start + len(value)
    link = found["link"].strip()
    if label["pin"]:
        return span if re.fullmatch(r"\d{3,8}", value) else None
    if value.startswith(MASK[:-1]) or len(value) < 4:
        return None
    if _looks_random(value) and not re.match(r"https?:|[\w.]+\(|[./~]\w*/", value):
        return span
    if not (label["password"] or label["api_key"] or label[0] == "identified by"):
        return None
    is_word = re.fullmatch(r"[A-Z]?[^\W\dA-Z]+(?:[-'’/][a-z]+)*!?|[A-Z_]+|[./~]\S*/\S*", value)
    if _STAND_IN.fullmatch(value) and not (value[0] in "$%*(" and re.search(r"\d", value)):
        return None
    if found["quoted"]:
        is_message = " " in value and "phrase" not in label[0]
        return None if is_message or (link == "," and is_word) else span
    if not is_word:
        has_digit = re.search(r"\d", value) and len(value) >= 6
        return span if has_digit or (link and label["password"]) else None
    is_stated = link not in ("", "to", ">") and _ENDS_CLAUSE.match(text, span[1])
    is_setting = found["link"] == "=" and text[start - 1] == "="
    return span if label["password"] and (is_stated or is_setting) else None


def _looks_random(value: str) -> bool:
    """Whether it has a long run that keeps changing between digits, capitals and small letters."""
    return any(
        len(re.findall(r"\d+|[A-Z]+[a-z]*|[a-z]+", run)) >= max(4, len(run) / 4)
        and bool(re.search(r"\d|[A-Z]{2}", run))
        for run in _RANDOM_RUN.findall(value)
    )
