"""Live cameras as time-stamped pictures, and the instants that several of them make.

A thread for each camera only receives, so it is never behind and knows when each packet came.
Packets are decoded when an instant is asked for, from the last key frame before it. A slow reader
therefore drops pictures, and neither delay nor memory grows. Times are Unix seconds.
"""

import math
import time
from collections import deque
from collections.abc import Iterator, Mapping
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from threading import Event, Lock, Thread
from typing import NamedTuple, Self

import av
import av.logging
from av.container import InputContainer
from av.format import Flags

from sgccca.utils.retry import Backoff

SILENCE = 2.0  # seconds without a picture after which a camera is lost
_TIMEOUT = 10.0, 5.0  # seconds to connect, and to wait for a packet, before trying anew
_JITTER = 0.3  # seconds for which a late picture is waited for
_RECENT = 2.0  # seconds of packets that are kept, and that relate a stream's clock to ours
_MOST_PACKETS = 3_000  # for a stream without key frames
_TICKS = 1_000_000  # a second, in the time stamps that the decoder carries
_OPTIONS = {
    "rtsp_transport": "tcp",
    "allowed_media_types": "video",
    "analyzeduration": "500000",
    "protocol_whitelist": "rtp,tcp,tls,http,https,httpproxy",
}


class Change(NamedTuple):
    """A camera has begun to give pictures, or with a `reason` it has ceased to."""

    time: float
    camera: str
    reason: str | None


class Pictures(NamedTuple):
    """One instant."""

    frame: int  # steps since 1970, so that it counts dropped instants and restarts too
    time: float
    frames: dict[str, av.VideoFrame]  # of the cameras that have one
    changes: list[Change]  # since the instant before


class Clock:
    """The wall clock, except that it never goes back: it runs 1% slow until it is right again."""

    def __init__(self, earliest: float = 0.0) -> None:
        self._last, self._lock = (earliest, time.monotonic()), Lock()

    def __call__(self) -> float:
        with self._lock:
            ticks = time.monotonic()
            self._last = max(time.time(), self._last[0] + 0.99 * (ticks - self._last[1])), ticks
            return self._last[0]


class _Packet(NamedTuple):
    time: float  # on the stream's own clock
    is_key: bool
    content: bytes
    decoder: av.VideoCodecContext


class StreamClock:
    """Relates a stream's time stamps to the times at which its packets arrive.

    Cameras' own clocks are often wrong, and arrivals jitter. So a picture counts as taken at its
    stamp plus `lag`, the least by which any recent packet arrived after its own.
    """

    def __init__(self) -> None:
        self._lags = deque[tuple[float, float]]()  # arrival and lag; the lags rise
        self._shift, self._last, self.lag = 0.0, (-math.inf, -math.inf), 0.0

    def time_of(self, stamp: float | None, arrival: float) -> float:
        """The next packet's time on a clock that goes on where the stamps jump or are missing."""
        before, waited = self._last[0], arrival - self._last[1]
        if stamp is None or not -1 < stamp + self._shift - before < waited + _RECENT:
            own = arrival - self.lag
            self._shift = own - (stamp or 0.0)
        else:
            own = stamp + self._shift
        while self._lags and self._lags[-1][1] >= arrival - own:
            self._lags.pop()
        self._lags.append((arrival, arrival - own))
        while self._lags[0][0] < arrival - _RECENT:
            self._lags.popleft()
        self._last, self.lag = (own, arrival), self._lags[0][1]
        return own


class Stream:
    """One camera, reconnected whenever it fails. Nothing that it says holds its address."""

    def __init__(self, name: str, address: str, clock: Clock, stop: Event) -> None:
        self.name, self._address, self._clock, self._stop = name, address, clock, stop
        self._lock, self._own_clock = Lock(), StreamClock()
        self._packets = deque[_Packet](maxlen=_MOST_PACKETS)
        self._frames = deque[tuple[float, av.VideoFrame]]()  # decoded, by the stream's own clock
        self._changes, self._heard = deque[Change](maxlen=1000), clock()
        self._is_up: bool | None = None
        self.thread = Thread(target=self._keep_connected, daemon=True)

    def changes(self) -> list[Change]:
        with self._lock:
            self._notice_silence(self._clock())
            return [self._changes.popleft() for _ in range(len(self._changes))]

    def frames(self, since: float, until: float) -> list[tuple[float, av.VideoFrame]]:
        """Those between two times, with their own. Earlier ones are dropped."""
        with self._lock:
            lag = self._own_clock.lag
            self._skip_to(since - lag)
        while True:
            while self._frames and self._frames[0][0] + lag < since:
                self._frames.popleft()
            with self._lock:
                if not self._packets or (self._frames and self._frames[-1][0] + lag >= until):
                    return [(own + lag, frame) for own, frame in self._frames if own + lag < until]
                packet = self._packets.popleft()
            self._frames += _decoded(packet)

    def used(self, count: int) -> None:
        """So many of the `frames` are not to be given again."""
        for _ in range(count):
            self._frames.popleft()

    def _keep_connected(self) -> None:
        backoff = Backoff(self._stop)
        while backoff.wait():
            # FFmpeg's messages, and the text of PyAV's errors, may hold the password.
            with av.logging.Capture() as messages:
                try:
                    with av.open(self._address, options=_OPTIONS, timeout=_TIMEOUT) as container:
                        reason = self._receive(container, messages)
                except av.ExitError:
                    reason = "it does not answer"
                except Exception as error:
                    reason = getattr(error, "strerror", None) or type(error).__name__
            with self._lock:
                self._change(self._heard, reason)

    def _receive(self, container: InputContainer, messages: list) -> str:
        """Until it ends; returns why."""
        video = container.streams.best("video")
        if video is None or video.codec_context is None:
            return "it has no video that can be decoded"
        if container.format.name != "rtsp" and container.size and container.duration:
            return "it is a file, and no live stream"
        decoder = av.CodecContext.create(video.codec_context.name, "r")
        assert isinstance(decoder, av.VideoCodecContext)
        decoder.extradata, decoder.thread_count = video.codec_context.extradata, 1
        has_key, has_stamps = False, Flags.no_timestamps not in Flags(container.format.flags)
        for packet in container.demux(video):
            messages.clear()
            if self._stop.is_set():
                break
            if packet.size and (has_key := has_key or packet.is_keyframe):
                ticks, tick = packet.pts if has_stamps else None, packet.time_base
                stamp = None if ticks is None or not tick else float(ticks * tick)
                self._keep(stamp, packet.is_keyframe, bytes(packet), decoder)
        return "the stream has ended"

    def _keep(
        self, stamp: float | None, is_key: bool, content: bytes, decoder: av.VideoCodecContext
    ) -> None:
        with self._lock:
            self._notice_silence(now := self._clock())
            self._change(now, None)
            self._heard, own = now, self._own_clock.time_of(stamp, now)
            self._packets.append(_Packet(own, is_key, content, decoder))
            if is_key:
                self._skip_to(own - _RECENT)

    def _skip_to(self, own: float) -> None:
        """Drop the packets that no picture from this time on needs."""
        keys = (n for n, packet in enumerate(self._packets) if packet.is_key and packet.time <= own)
        for _ in range(max(keys, default=0)):
            self._packets.popleft()

    def _notice_silence(self, now: float) -> None:
        if now - self._heard > (SILENCE if self._is_up else sum(_TIMEOUT)):
            self._change(self._heard, "it sends no pictures")

    def _change(self, when: float, reason: str | None) -> None:
        if self._is_up != (reason is None) and not self._stop.is_set():
            self._is_up = reason is None
            self._changes.append(Change(when, self.name, reason))


def _decoded(stored: _Packet) -> list[tuple[float, av.VideoFrame]]:
    packet = av.Packet(stored.content)
    packet.pts = round(stored.time * _TICKS)
    with suppress(av.FFmpegError):  # a damaged packet costs its pictures only
        frames = stored.decoder.decode(packet)
        return [(f.pts / _TICKS, f) for f in frames if f.pts is not None and not f.is_corrupt]
    return []


class Streams:
    """Several cameras' instants, for as long as it is entered as a context.

    Args:
        addresses: By camera.
        rate: Instants a second.
        after: A time that all instants follow, even if the wall clock was set back since.

    Attributes:
        dropped: The instants that were left out because the reader was behind.
    """

    def __init__(self, addresses: Mapping[str, str], rate: float, after: float = 0.0) -> None:
        self._step, self._stop, self.clock, self.dropped = 1 / rate, Event(), Clock(after), 0
        self._streams = [Stream(*named, self.clock, self._stop) for named in addresses.items()]
        self._decoders = ThreadPoolExecutor()

    def __enter__(self) -> Self:
        for stream in self._streams:
            stream.thread.start()
        return self

    def __exit__(self, *_: object) -> None:
        self._stop.set()
        self._decoders.shutdown()
        deadline = time.monotonic() + 1  # a silent camera holds its thread for longer
        for stream in self._streams:
            stream.thread.join(max(deadline - time.monotonic(), 0))

    def __iter__(self) -> Iterator[Pictures]:
        """The newest instant that is whole, again and again; also when no camera has a picture."""
        frame = math.floor(self.clock() / self._step)
        while True:
            frame += 1
            wait = (frame + 1) * self._step + _JITTER - self.clock()
            time.sleep(max(wait, 0))
            behind = max(math.floor(-wait / self._step), 0)
            frame, self.dropped = frame + behind, self.dropped + behind
            changes = sorted(change for stream in self._streams for change in stream.changes())
            yield Pictures(frame, *self._instant(frame * self._step), changes)

    def _instant(self, start: float) -> tuple[float, dict[str, av.VideoFrame]]:
        """The time of a step's first picture, and each camera's nearest within half a step.

        A fixed grid would part slow cameras that are in step, whenever it fell between them.
        """
        reach, end = self._step / 2, start + self._step
        decoded = list(self._decoders.map(lambda s: s.frames(start - reach, end), self._streams))
        times = (own for frames in decoded for own, _ in frames if own >= start)
        moment, chosen = min(times, default=start), {}
        for stream, frames in zip(self._streams, decoded, strict=True):
            apart = [abs(own - moment) for own, _ in frames]
            if apart and min(apart) <= reach:
                chosen[stream.name] = frames[nearest := apart.index(min(apart))][1]
                stream.used(nearest + 1)
        return moment, chosen
