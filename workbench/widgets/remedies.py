"""The library's messages end in advice for code. A widget's user needs advice about its controls."""

import re

_PASS = re.compile(
    r"(?:[;.] (?:If you know what they are, )?[Pp]ass )([^\n]*?(?:head|labels|decode)=[^\n]*?)(?=\. They are:|\n|$)"
)


def for_panel(message: str) -> str:
    """With the pipeline panel's own controls in place of `head=`, `labels=` and `decode=`."""

    def remedy(found: re.Match[str]) -> str:
        if "labels=" in found[1]:
            return ". Upload labels, one name for each class"
        return ". Choose a head to say how they are read" if "head=" in found[1] else ""

    return _PASS.sub(remedy, message.removeprefix("preprocessing: "))
