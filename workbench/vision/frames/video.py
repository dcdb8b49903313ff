"""The frames of a video file, upright and as a player shows them."""

import io
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import chain, pairwise
from pathlib import Path
from typing import IO, Any

import numpy as np

from workbench.errors import InputError, ModelError
from workbench.formats.impostors import explain_download
from workbench.tensors.types import Array
from workbench.vision.frames.ffmpeg import pyav
from workbench.vision.frames.frame import Frame, Frames, naming
from workbench.vision.images import require_room

# FFmpeg also reads playlists and scripts, whatever they are named, and opens the files and addresses in them. So it
# gets a file that is already open, only formats that hold their own frames, and no protocol to open anything with.
_SELF_CONTAINED = "mov,matroska,avi,mpegts,mpeg,mpegvideo,flv,ogg,asf,mxf,dv,nut,ivf,yuv4mpegpipe,h264,hevc,m4v,mjpeg"
_OPTIONS = {"format_whitelist": f"{_SELF_CONTAINED},jpeg_pipe,gif", "protocol_whitelist": "none"}
_DEFAULT_RATE = 25  # FFmpeg's own, for a file that states none
_HDR_TRANSFERS = (16, 18)  # PQ and HLG, as ITU-T H.273 numbers them
_BT709 = 1


@dataclass(frozen=True, eq=False)
class Video:
    """Where a file is damaged or cut short, all frames that can be decoded come first, and then the error."""

    file: Path | bytes
    whole: Frame

    def count(self) -> int:
        return len(self._stamps)

    def frames(self, start: int = 0) -> Frames:
        with self._opened() as (container, stream):
            if not (start and self._seek(container, stream, start)):
                yield from self._decode(container, stream, start, 0)
                return
            rest = self._decode(container, stream, start, start)
            if first := next(rest, None):
                yield first
                yield from rest
                return
        with self._opened() as (container, stream):  # the seek went too far, as it may in a file with no index
            yield from self._decode(container, stream, start, 0)

    @property
    def _name(self) -> str:
        return f"video {str(self.whole.path)!r}" if self.whole.path else "the video"

    @contextmanager
    def _opened(self) -> Iterator[tuple[Any, Any]]:
        """The container, and the stream of its pictures."""
        with naming(self.whole):
            av = pyav()
        try:
            with (
                io.BytesIO(self.file) if isinstance(self.file, bytes) else self.file.open("rb") as file,
                self._container(file) as container,
            ):
                covers = av.stream.Disposition.attached_pic
                streams = [each for each in container.streams.video if not each.disposition & covers]
                if not streams:
                    raise InputError(f"{self._name} holds no pictures; it may be sound alone")
                stream = container.streams.best("video") if streams[1:] else streams[0]
                if stream.codec_context is None:
                    raise InputError(f"{self._name} has a codec that FFmpeg cannot decode; convert it to H.264")
                require_room(stream.width, stream.height)
                yield container, stream
        except ModelError as problem:
            raise InputError(f"{self._name} has too many pixels; make it smaller. {problem}") from problem
        except (OSError, av.FFmpegError) as problem:
            raise InputError(f"cannot read {self._name}: {problem.strerror}") from problem

    def _container(self, file: IO[bytes]) -> Any:
        av = pyav()
        try:
            return av.open(file, "r", container_options=_OPTIONS, metadata_errors="replace")
        except (av.FFmpegError, OSError) as problem:
            file.seek(0)
            cause = explain_download(file.read(4096)) or (
                "it is empty, cut short or not a video of a known kind, such as MP4, MOV, MKV, WebM or AVI. "
                "Playlists are not followed"
            )
            raise InputError(f"cannot read {self._name}: {cause}") from problem

    @cached_property
    def _stamps(self) -> list[int | None]:
        """Each frame's timestamp in the order of showing, from the packets alone. All are None if any is in doubt."""
        with self._opened() as (container, stream):
            stamps: list[Any] = []
            first_key = None
            for packet in container.demux(stream):
                if first_key is None and packet.is_keyframe:
                    first_key = packet
                if first_key is None or not packet.size or packet.is_discard:
                    continue
                if None in (packet.pts, first_key.pts) or packet.pts >= first_key.pts:  # else it needs a missing frame
                    stamps.append(packet.pts)
            if None in stamps or len(set(stamps)) < len(stamps) or _has_only_decoding_times(container, stream):
                return [None] * len(stamps)
            return sorted(stamps)

    def _seek(self, container: Any, stream: Any, number: int) -> bool:
        """Go to the key frame before a frame, if the file's timestamps allow it."""
        stamp = self._stamps[number] if number < self.count() else None
        if stamp is not None:
            container.seek(stamp, stream=stream)
        return stamp is not None

    def _decode(self, container: Any, stream: Any, start: int, sought: int) -> Frames:
        """The frames from `start` on. `sought` is the one that was sought, or 0. If that is not found, none come."""
        decoded = _Decoded(container, stream)
        pictures: Iterator[Any] = iter(decoded)
        if sought:
            wanted = self._stamps[sought]
            first = next((each for each in pictures if each.pts is None or each.pts >= wanted), None)
            if first is None or first.pts != wanted:
                return
            pictures = chain([first], pictures)
        converter = None
        timed = _timed(container, stream, pictures, self._stamps[0] if sought else None)
        for number, (picture, time, duration) in enumerate(timed, sought):
            converter = converter or _Converter(stream, picture)
            if number >= start:
                yield replace(self.whole, number=number, time=time, duration=duration), converter(picture)
        if converter is None:
            raise InputError(f"{self._name} has no frame that can be decoded")
        if decoded.is_cut_short():
            raise InputError(f"{self._name} is cut short; it was read as far as frame {number}")
        if decoded.damaged_packets:
            raise InputError(f"{self._name} is damaged: {decoded.damaged_packets:,} of its frames cannot be decoded")


class _Decoded:
    """A stream's pictures, and afterwards what was amiss."""

    def __init__(self, container: Any, stream: Any) -> None:
        self.container = container
        self.stream = stream
        self.damaged_packets = 0
        self.seconds_read = 0.0  # of any stream, since the sound may outlast the pictures

    def __iter__(self) -> Iterator[Any]:
        av = pyav()
        has_begun = False  # a recording may start between two key frames, which is no damage
        for packet in self.container.demux():
            if (stamp := packet.dts if packet.pts is None else packet.pts) is not None:
                self.seconds_read = max(self.seconds_read, float((stamp + (packet.duration or 0)) * packet.time_base))
            is_end = not packet.size and packet.dts is None
            if packet.stream is not self.stream or not (packet.size or is_end):
                continue
            try:
                pictures = packet.decode()
            except av.InvalidDataError:
                self.damaged_packets += has_begun
                continue
            has_begun = has_begun or bool(pictures)
            yield from pictures

    def is_cut_short(self) -> bool:
        """FFmpeg takes the end of the file for the end of the video, whatever its header promised."""
        stream = self.stream
        kind = self.container.format.name.partition(",")[0]
        if kind == "mov" and len(stream.index_entries):
            last = stream.index_entries[len(stream.index_entries) - 1]
            return bool(0 < self.container.size < last.pos + last.size)
        stated = {
            "avi": float(stream.frames * stream.time_base),
            "matroska": (self.container.duration or 0) / pyav().time_base,
        }
        return bool(self.seconds_read < 0.9 * stated.get(kind, 0) - 0.2)


def _has_only_decoding_times(container: Any, stream: Any) -> bool:
    """AVI stores no times of showing. Where frames are stored out of order, FFmpeg's guesses of them are wrong."""
    return bool(container.format.name == "avi" and stream.codec_context.has_b_frames)


def _timed(
    container: Any, stream: Any, pictures: Iterator[Any], origin: int | None
) -> Iterator[tuple[Any, float, float]]:
    """Each picture with its time and its duration. The timestamp `origin`, or else the first, is at time 0."""
    usual = 1 / float(stream.guessed_rate or stream.average_rate or _DEFAULT_RATE)
    is_stamped = not _has_only_decoding_times(container, stream)
    time = None
    pairs: Iterator[tuple[Any, Any]] = pairwise(chain(pictures, [None]))
    for picture, following in pairs:
        if time is None:
            origin = picture.pts if origin is None else origin
            time = float((picture.pts - origin) * stream.time_base) if origin is not None else 0.0
        end = 0.0
        if is_stamped and origin is not None:
            if following is not None and following.pts is not None:
                end = float((following.pts - origin) * stream.time_base)
            elif following is None and picture.pts is not None:
                end = float((picture.pts + (picture.duration or 0) - origin) * stream.time_base)
        if end <= time:  # the timestamps are missing, or start again where two recordings were joined
            end = time + usual
        yield picture, time, end - time
        time = end


class _Converter:
    """From decoded pictures to upright RGB with square pixels. It learns how from the first."""

    def __init__(self, stream: Any, first: Any) -> None:
        self._reformatter = pyav().video.reformatter.VideoReformatter()
        self._stretch = float(np.clip(float(stream.sample_aspect_ratio or 1), 0.25, 4))
        is_hdr = first.color_trc in _HDR_TRANSFERS
        self._colours = {"dst_color_trc": _BT709, "dst_color_primaries": _BT709} if is_hdr else {}
        # A player moves the pixel (x, y) to (x, y) @ matrix.
        stored = first.side_data.get("DISPLAYMATRIX")
        self._matrix = np.eye(2) if stored is None else np.frombuffer(bytes(stored), np.int32).reshape(3, 3)[:2, :2]

    def __call__(self, picture: Any) -> Array:
        width = max(round(picture.width * self._stretch), 1)
        pixels: Array = self._reformatter.reformat(
            picture, width, picture.height, "rgb24", threads=1, **self._colours
        ).to_ndarray()
        across, down = self._matrix.diagonal()
        if abs(self._matrix[0, 1]) > abs(across):
            pixels = pixels.swapaxes(0, 1)
            across, down = self._matrix[::-1].diagonal()
        return pixels[:: -1 if down < 0 else 1, :: -1 if across < 0 else 1]
