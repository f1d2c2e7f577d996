"""A Flask application for gunicorn. As a program, `web.py SOCKET COUNT` sends it requests."""

import socket
import sys

import flask

app = flask.Flask(__name__)
PAGE = "{% for row in rows %}<li>{{ row.name|title }}: {{ row.price|round(1) }}</li>{% endfor %}"


@app.route("/list/<int:count>")
def listing(count):
    rows = [{"name": f"item {number}", "price": number / 7} for number in range(count)]
    return flask.render_template_string(PAGE, rows=rows)


if __name__ == "__main__":
    for _ in range(int(sys.argv[2])):
        with socket.socket(socket.AF_UNIX) as server:
            server.connect(sys.argv[1])
            server.sendall(b"GET /list/100 HTTP/1.0\r\n\r\n")
            if b"Item 99" not in server.makefile("rb").read():
                sys.exit("a wrong answer")
