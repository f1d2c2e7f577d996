// A web service that answers in JSON. It prints its port.
const http = require('http');

const server = http.createServer((request, answer) => {
  const { pathname } = new URL(request.url, 'http://localhost');
  const items = Array.from({ length: 100 }, (_, id) => ({ id, path: `${pathname}/${id}` }));

  answer.setHeader('Content-Type', 'application/json');
  answer.end(JSON.stringify(items.sort((a, b) => (a.path < b.path ? -1 : 1))));
});

server.listen(0, '127.0.0.1', () => console.log(server.address().port));
