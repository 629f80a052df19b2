"""A user's text file as a string."""

from pathlib import Path

import chardet

from hcan.errors import UserError

CANDIDATES = ["utf-8", "utf-8-sig", "utf-16", "utf-32", "mac-roman", "cp932", "cp949", "gb18030", "big5", "cp874"]
CANDIDATES += [f"cp{number}" for number in range(1250, 1257)]
FIX = "Save it as UTF-8, or name its encoding, as in --encoding cp1252"


def read_text(path: Path, encoding: str | None) -> tuple[str, str | None]:
    """With the name of its encoding, where that is not Unicode. `encoding` is for such files."""
    content = path.read_bytes()
    telling = {number: line for number, line in enumerate(content.splitlines(), 1) if not line.isascii()}
    guess = chardet.detect(b"\n".join(telling.values()), include_encodings=CANDIDATES, no_match_encoding="utf-8")
    name = str(guess["encoding"] or "utf-8").lower()
    is_unicode = name.startswith("utf")
    if not is_unicode and not encoding and any(map(_is_utf8, telling.values())):  # files that were joined
        name, is_unicode = "utf-8", True
    if not is_unicode and not encoding and name != "windows-1252":  # other guesses are too often wrong to act on
        raise UserError(f"{path}, line {min(telling)}: it is not Unicode, and may be {name}. {FIX}.")
    name = name if is_unicode else encoding or name
    try:
        return content.decode(name), None if is_unicode else name
    except LookupError:
        raise UserError(f"--encoding {name} is not known. Give a name such as cp1252 or shift_jis.") from None
    except UnicodeDecodeError as error:
        line = content.count(b"\n", 0, error.start) + 1
        raise UserError(f"{path}, line {line}: it is not {name}. {FIX}.") from None


def _is_utf8(line: bytes) -> bool:
    return line.decode(errors="ignore").encode() == line
