"""Finding the images in a folder, the files that a list means, and each image's partner in a second folder."""

import os
import posixpath
from collections import defaultdict
from collections.abc import Callable, Iterable, Sequence
from contextlib import suppress
from functools import cache
from pathlib import Path
from unicodedata import normalize

from workbench.analysis.evaluation.data.types import Images
from workbench.errors import InputError
from workbench.vision.folders import files_in, is_image
from workbench.wording import some


def images_in(folder: Path) -> Images:
    """Every image in a folder, at any depth. A file that shares an image's name, as its boxes do, gets no note."""
    files, notes = files_in(folder)
    names = [name for name in files if is_image(name)]
    stems = set(map(stem_of, names))
    if others := [name for name in files if stem_of(name) not in stems]:
        notes.append(f"left out, as not named like images: {some(others)}")
    if not names:
        raise InputError("; ".join([f"there are no images in {str(folder)!r}", *notes]))
    return Images(folder, names, tuple(notes))


def locate(folder: Path, written: Sequence[str]) -> Images:
    """The files that a list names, in its order. A name that leads nowhere stays, to be reported with its row.

    The list may come from Windows, where case does not matter, or from a machine that kept the images elsewhere.
    No name in the result is absolute.
    """
    names = [posixpath.normpath(name.replace("\\", "/")) for name in written]
    missing = _not_there(folder, names)
    notes: tuple[str, ...] = ()
    if missing:
        have_moved = missing == set(names)
        found = _search(folder, missing, have_moved)
        if found and have_moved:
            first = next(name for name in names if name in found)
            notes = (f"the images are not at the listed paths, but were found by name, such as {found[first]!r}",)
        names = [found.get(name, name) for name in names]
    return _without_absolute_paths(folder, names)._replace(notes=notes)


def _not_there(folder: Path, names: Iterable[str]) -> set[str]:
    """Those that lead nowhere, or only because the system ignores case. So every system gives a file the same name."""

    @cache
    def entries(parts: tuple[str, ...]) -> set[str] | None:
        with suppress(OSError):
            return {path.name for path in folder.joinpath(*parts).iterdir()}
        return None

    def is_misspelt(name: str) -> bool:
        parts = Path(name).parts
        if Path(name).anchor or ".." in parts:
            return False
        return any(part not in (entries(parts[:depth]) or [part]) for depth, part in enumerate(parts))

    return {name for name in names if not os.path.lexists(folder / name) or is_misspelt(name)}


def _search(folder: Path, names: Iterable[str], have_moved: bool) -> dict[str, str]:
    """The one file that fits each name but for case or, if all have moved, but for the folders in front."""
    by_file_name = defaultdict(list)
    for file in files_in(folder)[0]:
        by_file_name[_folded(posixpath.basename(file))].append(file)
    found = {}
    for name in names:
        wanted = _folded(name).split("/")
        depths = {}
        for file in by_file_name[wanted[-1]]:
            parts = _folded(file).split("/")
            depth = min(len(parts), len(wanted))
            if parts == wanted or (have_moved and parts[-depth:] == wanted[-depth:]):
                depths[file] = depth
        best = [file for file, depth in depths.items() if depth == max(depths.values())]
        if len(best) == 1:
            found[name] = best[0]
    return found


def _without_absolute_paths(folder: Path, names: Sequence[str]) -> Images:
    """Results are passed on to others, so they must not hold a path that starts at the root, with a user's name."""
    absolute = {name for name in names if name.startswith("/") or name[1:3] == ":/"}
    present = [Path(name) for name in absolute if os.path.lexists(name)]
    root = folder
    is_above_home = folder in Path(os.path.expanduser("~")).parents  # noqa: PTH111 (does not raise if there is none)
    if present and (is_above_home or not all(path.is_relative_to(folder) for path in present)):
        starts = [folder] if len(absolute) < len(set(names)) else []
        root = common_folder([*starts, *(path.parent for path in present)])

    def within_root(name: str) -> str:
        path = Path(os.path.normpath(folder / name))
        if name in absolute and not (Path(name).is_absolute() and path.is_relative_to(root)):
            return "…/" + "/".join(name.split("/")[-2:])  # it is on another machine
        return Path(os.path.relpath(path, root)).as_posix()

    return Images(root, [within_root(name) for name in names] if absolute else names)


def common_folder(folders: Iterable[Path]) -> Path:
    try:
        return Path(os.path.commonpath(list(folders)))
    except ValueError as problem:
        raise InputError("the images lie on several drives; copy them to one") from problem


def refuse_repeats(names: Sequence[str], where: str, describe: Callable[[int], str]) -> None:
    """Raise if an image comes twice, since it might count once or twice. `describe` names an entry by its position."""
    first: dict[str, int] = {}
    for position, name in enumerate(names):
        if first.setdefault(name, position) != position:
            raise InputError(
                f"in {where}, {describe(position)} names the image {name!r} for the second time, after "
                f"{describe(first[name])}; keep one of the two"
            )


def pair_files(names: Sequence[str], partners: Sequence[str], truth: Path) -> dict[str, str]:
    """Each image's partner among the files in `truth`, or "".

    It has the image's path, or the same but for the ending, or that and a suffix such as "_mask". If no image has
    such a partner, the folders on both sides are set aside.
    """
    pairs = _pair_by(names, partners, truth, lambda name: _folded(stem_of(name)))
    if not any(pairs.values()):
        pairs = _pair_by(names, partners, truth, lambda name: _folded(stem_of(posixpath.basename(name))))
        refuse_shared_partners(pairs, truth)
    return pairs


def refuse_shared_partners(pairs: dict[str, str], truth: Path) -> None:
    owners: dict[str, str] = {}
    for name, partner in pairs.items():
        if partner and owners.setdefault(partner, name) != name:
            raise InputError(
                f"in {str(truth)!r}, {partner!r} might belong to {owners[partner]!r} or to {name!r}; rename or remove "
                "one of the two images"
            )


def _pair_by(names: Sequence[str], partners: Sequence[str], truth: Path, key: Callable[[str], str]) -> dict[str, str]:
    keys = set(map(key, names))
    alike = defaultdict(list)
    suffixed = defaultdict(list)
    for partner in partners:
        alike[key(partner)].append(partner)
        if is_image(key(partner)):  # "a.jpg.xml"
            suffixed[stem_of(key(partner))].append(partner)
        elif key(partner) not in keys:
            suffixed[key(partner).rpartition("_")[0]].append(partner)
    if not keys.isdisjoint(alike):  # then "a_2.txt" is left from a deleted image, though "a_mask.png" may be a's
        suffixed = defaultdict(list, {stem: files for stem, files in suffixed.items() if _is_suffix_a_word(files[0])})
    pairs = {}
    for name in names:
        found = alike.get(key(name)) or suffixed.get(key(name)) or [""]
        found = [name] if name in found else [each for each in found if stem_of(each) == stem_of(name)] or found
        if found[1:]:
            raise InputError(f"in {str(truth)!r}, any of {some(found)} might belong to {name!r}; keep one")
        pairs[name] = found[0]
    return pairs


def _is_suffix_a_word(name: str) -> bool:
    return is_image(name) and stem_of(name).rpartition("_")[2].isalpha()


def stem_of(name: str) -> str:
    """A path without its ending."""
    return posixpath.splitext(name)[0]


def child_named(folder: Path, *names: str) -> Path | None:
    """The first of these that is in the folder, in any letter case."""
    try:
        entries = sorted(os.listdir(folder))  # noqa: PTH208 (a folder of images is long, and only the names are needed)
    except OSError:
        return None
    spellings = {entry.lower(): entry for entry in entries}
    for name in names:
        if name.lower() in spellings:
            return folder / (name if name in entries else spellings[name.lower()])
    return None


def _folded(name: str) -> str:
    """As Windows and macOS compare names."""
    return normalize("NFC", name).casefold()
