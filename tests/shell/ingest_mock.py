"""usage: ingest_mock.py serve [--tls CERT KEY] [--client-ca CERT] [ANSWER...]
          ingest_mock.py count PPROF...

Stands in for Pyroscope's /ingest on loopback, in the current directory. It writes its port to
`port`, refuses connections while a file `down` exists, and logs each request to `requests` as
tab-separated answer, name, from, until, samples, pprof time, authorization and tenant.

It gives each ANSWER once, and then the one in the file `answer`, or 200. An answer is a status,
`hang`, `close`, or `echo` (a 500 that repeats the credentials). `count` sums up pprof files.
"""

import argparse
import gzip
import http.server
import ssl
import sys
import threading
import time
import urllib.parse
from pathlib import Path


def varint(data, at):
    value = shift = 0
    while True:
        value |= (data[at] & 0x7F) << shift
        at, shift = at + 1, shift + 7
        if data[at - 1] < 0x80:
            return value, at


def fields(data):
    at = 0
    while at < len(data):
        key, at = varint(data, at)
        value, at = varint(data, at)
        if key & 7 == 2:
            value, at = data[at:at + value], at + value
        yield key >> 3, value


def read_pprof(body):
    """The number of samples and the start time. Raises on what Pyroscope would refuse."""
    profile = list(fields(gzip.decompress(body)))
    strings = [value.decode() for number, value in profile if number == 6]
    types = [strings[dict(fields(value))[1]] for number, value in profile if number == 1]
    if strings[0] or types[0] != "samples" or "-" in "".join(types):
        raise ValueError(types)
    values = (dict(fields(value))[2] for number, value in profile if number == 2)
    return sum(varint(packed, 0)[0] for packed in values), dict(profile)[9]


class Handler(http.server.BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"

    def do_POST(self):
        url = urllib.parse.urlsplit(self.path)
        query = dict(urllib.parse.parse_qsl(url.query, strict_parsing=True))
        body = self.rfile.read(int(self.headers["Content-Length"]))
        authorization = self.headers.get("Authorization", "-")
        standing = Path("answer").read_text().strip() if Path("answer").exists() else "200"
        answer = self.server.answers.pop(0) if self.server.answers else standing
        if url.path != "/ingest" or query["format"] != "pprof":
            answer = "404"
        with open("requests", "a") as log:
            print(answer, query["name"], query["from"], query["until"], *read_pprof(body),
                  authorization, self.headers.get("X-Scope-OrgID", "-"), sep="\t", file=log)
        if answer == "hang":
            threading.Event().wait()
        if answer == "close":
            self.close_connection = True
            return
        text = f"bad {authorization}".encode() if answer == "echo" else b"the mock's reason"
        self.send_response(500 if answer == "echo" else int(answer))
        self.send_header("Content-Length", str(len(text)))
        if answer == "429":
            self.send_header("Retry-After", "1")
        self.end_headers()
        self.wfile.write(text)

    def log_message(self, *_):
        pass


def serve(arguments):
    parser = argparse.ArgumentParser()
    parser.add_argument("--tls", nargs=2)
    parser.add_argument("--client-ca")
    parser.add_argument("answers", nargs="*")
    options = parser.parse_args(arguments)
    server = http.server.ThreadingHTTPServer(("127.0.0.1", 0), Handler, bind_and_activate=False)
    server.answers = options.answers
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


if sys.argv[1] == "serve":
    serve(sys.argv[2:])
else:
    print(sum(read_pprof(Path(path).read_bytes())[0] for path in sys.argv[2:]))
