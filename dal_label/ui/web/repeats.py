"""A request that comes again gets its first reply, and changes nothing.

The page sends a request until it has a reply. Each carries a random `request` field, so no two are alike.
"""

import functools
import hashlib
import threading
from collections.abc import Callable
from typing import Any

from flask import request

from dal import require

View = Callable[..., Any]
KEPT = 200  # replies. Of earlier requests, only a digest stays


class Repeats:
    def __init__(self) -> None:
        self.lock = threading.Lock()  # a copy may come while the first is under way
        self.digests: set[bytes] = set()
        self.replies: dict[bytes, Any] = {}  # a refusal is a reply too

    def once(self, view: View) -> View:
        @functools.wraps(view)
        def guarded(**arguments: str) -> Any:
            digest = hashlib.sha256(request.path.encode() + request.get_data()).digest()
            with self.lock:
                if digest not in self.digests:
                    self.remember(digest, functools.partial(view, **arguments))
                require(digest in self.replies, "this request has been dealt with before")
                reply = self.replies[digest]
            if isinstance(reply, Exception):
                raise reply
            return reply

        return guarded

    def remember(self, digest: bytes, work: View) -> None:
        self.digests.add(digest)
        try:
            self.replies[digest] = work()
        except Exception as error:
            self.replies[digest] = error
        if len(self.replies) > KEPT:
            del self.replies[next(iter(self.replies))]
