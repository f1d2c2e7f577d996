"""usage: ingest_mock.py [--tls CERT KEY] [--client-ca CERT] [--max-series N] [ANSWER...]

Stands in for Pyroscope's /ingest on loopback, in the current directory, with the default limits of
its commit 3fe6a457a. It writes its port to `port`, and refuses connections while a file `down`
exists. It logs each request to `requests` as tab-separated answer, name, from, until, samples,
pprof time, authorization, tenant and last sample type. The rows that a query would find go to
`stored`, as pprof_reader.py shows them.

It gives each ANSWER once, and then the one in the file `answer`, or 200. An answer is a status,
`hang`, `close`, or `echo` (a 500 that repeats the credentials). The limits may overrule a 200.
"""

import argparse
import collections
import http.server
import ssl
import sys
import threading
import time
import urllib.parse
from pathlib import Path

from pprof_reader import Profile, show

MIB = 1 << 20


class Store:
    """Judges and keeps profiles, with the checks in the order of Pyroscope's write path."""

    def __init__(self, max_series):
        self.max_series = max_series
        self.series = set()
        self.written = set()
        self.tokens, self.filled_at = 2 * MIB, time.monotonic()

    def take_tokens(self, size, now):
        self.tokens = min(2 * MIB, self.tokens + (now - self.filled_at) * 4 * MIB)
        self.filled_at = now
        if size > self.tokens:
            return False
        self.tokens -= size
        return True

    def ingest(self, name, profile, now):
        """Returns the status and the text of the answer."""
        if profile.size > 4 * MIB:
            return "422", "too large when unpacked"
        if not self.take_tokens(profile.size + len(name), now):
            return "429", "over the rate limit"
        if not -600 < time.time() - profile.time / 1e9 < 3600:
            return "422", "outside the ingestion window"
        if len(profile.rows) > 16000:
            return "422", "too many samples"
        if profile.types[0] != "samples" or "-" in "".join(profile.types):
            return "422", "bad sample types"
        own = dict(label.split("=", 1) for label in name.partition("{")[2][:-1].split(","))
        groups = collections.defaultdict(list)
        for row in profile.rows:
            groups[frozenset({**row.labels, **own}.items())].append(row)
        if any(len(value.encode()) > 2048 for labels in groups for _, value in labels):
            return "422", "a label value is too long"
        with open("stored", "a") as stored:
            for labels, rows in groups.items():
                series = {(labels, profile.types[-1], kind) for kind in profile.types}
                # The groups before this one stay stored.
                if len(self.series) + len(series - self.series) > self.max_series:
                    return "429", "Maximum active series limit exceeded"
                self.series |= series
                # Of the profiles of one series and millisecond, queries and compaction keep one.
                key = (labels, profile.types[-1], profile.time // 1000000)
                if key not in self.written:
                    stored.writelines(f"{show(row)}\n" for row in rows)
                self.written.add(key)
        return "200", ""


class Handler(http.server.BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"

    def do_POST(self):
        url = urllib.parse.urlsplit(self.path)
        query = dict(urllib.parse.parse_qsl(url.query, strict_parsing=True))
        body = self.rfile.read(int(self.headers["Content-Length"]))
        now = time.monotonic()
        profile = Profile(body)
        authorization = self.headers.get("Authorization", "-")
        standing = Path("answer").read_text().strip() if Path("answer").exists() else "200"
        answer = self.server.answers.pop(0) if self.server.answers else standing
        text = f"bad {authorization}" if answer == "echo" else "the mock's reason"
        if url.path != "/ingest" or query["format"] != "pprof":
            answer = "404"
        if answer == "200":
            answer, text = self.server.store.ingest(query["name"], profile, now)
        with open("requests", "a") as log:
            print(answer, query["name"], query["from"], query["until"], profile.samples,
                  profile.time, authorization, self.headers.get("X-Scope-OrgID", "-"),
                  profile.types[-1], sep="\t", file=log)
        if answer == "hang":
            threading.Event().wait()
        if answer == "close":
            self.close_connection = True
            return
        self.send_response(500 if answer == "echo" else int(answer))
        self.send_header("Content-Length", str(len(text)))
        if answer == "429":
            self.send_header("Retry-After", "1")
        self.end_headers()
        self.wfile.write(text.encode())

    def log_message(self, *_):
        pass


def serve(arguments):
    parser = argparse.ArgumentParser()
    parser.add_argument("--tls", nargs=2)
    parser.add_argument("--client-ca")
    parser.add_argument("--max-series", type=int, default=5000)
    parser.add_argument("answers", nargs="*")
    options = parser.parse_args(arguments)
    server = http.server.ThreadingHTTPServer(("127.0.0.1", 0), Handler, bind_and_activate=False)
    server.answers = options.answers
    server.store = Store(options.max_series)
    server.socket.bind(server.server_address)
    Path("port").write_text(f"{server.socket.getsockname()[1]}\n")
    while Path("down").exists():
        time.sleep(0.02)
    server.server_activate()
    if options.tls:
        context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
        context.load_cert_chain(*options.tls)
        if options.client_ca:
            context.verify_mode = ssl.CERT_REQUIRED
            context.load_verify_locations(options.client_ca)
        server.socket = context.wrap_socket(server.socket, server_side=True)
    Path("listening").touch()
    server.serve_forever()


serve(sys.argv[1:])
