"""Names and values that MLflow accepts. It refuses a whole batch for one that it does not."""

import re
import zlib

MAX_NAME = 240
MAX_VALUE = 6000


class Names:
    """Gives each name a form of its own, the same every time that the names come in the same order."""

    def __init__(self) -> None:
        self._given: dict[str, str] = {}

    def __getitem__(self, name: str) -> str:
        if name not in self._given:
            parts = re.sub(r"[^\w./: -]", "_", name)[:MAX_NAME].split("/")
            safe = "/".join(re.sub(r"^\.+", "_", part) for part in parts if part) or "_"
            if safe in self._given.values():
                safe = f"{safe}_{zlib.crc32(name.encode()):08x}"
            self._given[name] = safe
        return self._given[name]


def shortened(text: str) -> str:
    return text if len(text) <= MAX_VALUE else f"{text[: MAX_VALUE - 3]}..."
