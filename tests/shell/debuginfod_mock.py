"""usage: debuginfod_mock.py FILE

Answers every request with FILE, and logs it in ./requests. It waits while ./hold exists. Prints its
port on loopback.
"""

import sys
import time
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path


class Handler(BaseHTTPRequestHandler):
    def do_GET(self):
        while Path("hold").exists():
            time.sleep(0.02)
        body = Path(sys.argv[1]).read_bytes()
        self.send_response(200)
        self.send_header("Content-Length", str(len(body)))
        self.end_headers()
        self.wfile.write(body)

    def log_message(self, *_):
        with open("requests", "a") as log:
            print(self.path, file=log)


with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
    print(server.server_port, flush=True)
    server.serve_forever()
