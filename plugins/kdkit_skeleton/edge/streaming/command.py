"""What `stream` does: frames from a source, through a `Stream`, to events, subtitles and an annotated video."""

import contextlib
import os
import time
from typing import Any, Callable, Dict, List, Optional

from .annotated import AnnotatedVideo
from .sources import open_source
from .stream import DESCRIPTION, Stream
from .subtitles import Subtitles


def follow(
    predictor: Any,
    source: str,
    report: Callable[[Dict[str, Any]], None],
    threshold: Optional[float] = None,
    fps: Optional[float] = None,
    estimator: Any = None,
    mirror: bool = False,
    live: bool = False,
    subtitles: Optional[str] = None,
    video: Optional[str] = None,
    description: Optional[Dict[str, Any]] = None,
) -> Dict[str, Any]:
    """Until the source ends or Ctrl-C is pressed. Gives the numbers of frames, and the seconds that they took."""
    for key in (description or {}).keys() - DESCRIPTION:
        raise ValueError("--with takes {}, not `{}`".format(", ".join(DESCRIPTION), key))
    stream = Stream(predictor, threshold, fps, **description or {})
    _check_output(subtitles, Subtitles.EXTENSIONS)
    _check_output(video, AnnotatedVideo.EXTENSIONS)
    relays = open_source(source, predictor.preparer, estimator, mirror, live, fps)
    count, anyone, started = 0, False, time.perf_counter()
    with contextlib.ExitStack() as stack:
        drawn = stack.enter_context(contextlib.closing(AnnotatedVideo(video, predictor.preparer))) if video else None
        listeners = [report, drawn.add] if drawn else [report]

        def announce(events: List[Dict[str, Any]]) -> None:
            for event in events:
                for listener in listeners:
                    listener(event)

        frames = stack.enter_context(contextlib.closing(iter(relays[-1])))  # type: ignore[type-var]
        try:
            for count, (frame, picture) in enumerate(frames, 1):
                try:
                    events = stream.push(frame)
                except ValueError as error:
                    raise ValueError("frame {}: {}".format(count, error)) from None
                if subtitles and count == 1:  # only now, so that a source which fails leaves no file in the way
                    listeners.append(
                        stack.enter_context(contextlib.closing(Subtitles(subtitles, stream.seconds or 0.0))).add
                    )
                announce(events)
                anyone = anyone or bool(stream.latest[1].any())
                if drawn:
                    drawn.show(stream.seconds or 0.0, stream.latest[0], stream.latest[1], picture)
        except KeyboardInterrupt:
            anyone = True
        finally:
            announce(stream.finish())
    if not anyone:
        raise ValueError("nobody is seen in any of its {} frames".format(count))
    dropped = sum(relay.dropped for relay in relays)
    return {"frames": count, "dropped": dropped, "seconds": time.perf_counter() - started}


def _check_output(path: Optional[str], extensions: Any) -> None:
    if path is not None and (os.path.lexists(path) or not path.lower().endswith(extensions)):
        raise OSError("{} must be a new {} file".format(path, " or ".join(extensions)))
    if path is not None and not os.path.isdir(os.path.dirname(path) or "."):
        raise OSError("{}: there is no such folder".format(path))
