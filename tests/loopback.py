import threading
from contextlib import contextmanager
from http.server import HTTPServer


@contextmanager
def serving(handler, monkeypatch):
    """A server on the loopback address. Its handler may record paths in `server.requests`."""
    monkeypatch.setenv("no_proxy", "127.0.0.1")
    with HTTPServer(("127.0.0.1", 0), handler) as server:
        server.requests = []
        thread = threading.Thread(target=server.serve_forever, args=(0.01,))
        thread.start()
        yield server
        server.shutdown()
        thread.join()
