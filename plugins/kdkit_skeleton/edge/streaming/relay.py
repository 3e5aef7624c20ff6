"""Runs a source in a thread of its own, behind a bounded buffer."""

import collections
import threading
from typing import Any, Deque, Iterable, Iterator, Optional


class Relay:
    def __init__(self, source: Iterable[Any], size: int, live: bool) -> None:
        """When the buffer is full a `live` source loses its oldest item, and any other waits."""
        self.dropped = 0
        self._source, self._size, self._live = source, size, live
        self._items: Deque[Any] = collections.deque()
        self._changed = threading.Condition()
        self._over = False
        self._error: Optional[BaseException] = None

    def __iter__(self) -> Iterator[Any]:
        # A daemon, since it may be blocked on a camera or a pipe that never answers.
        thread = threading.Thread(target=self._fill, daemon=True)
        thread.start()
        try:
            while True:
                with self._changed:
                    self._changed.wait_for(lambda: self._items or self._over)
                    if not self._items:
                        break
                    item = self._items.popleft()
                    self._changed.notify_all()
                yield item
        finally:
            self._end()
            thread.join(1)  # long enough for it to let go of a camera or an estimator
        if self._error:
            raise self._error

    def _fill(self) -> None:
        items = iter(self._source)
        try:
            for item in items:
                with self._changed:
                    self._changed.wait_for(lambda: self._live or self._over or len(self._items) < self._size)
                    if self._over:
                        break
                    if len(self._items) == self._size:
                        self._items.popleft()
                        self.dropped += 1
                    self._items.append(item)
                    self._changed.notify_all()
            getattr(items, "close", list)()
        except BaseException as error:  # raised again in the reader's thread, after what came before it
            self._error = error
        self._end()

    def _end(self) -> None:
        with self._changed:
            self._over = True
            self._changed.notify_all()
