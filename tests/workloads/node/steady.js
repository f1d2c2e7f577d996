// steady.js FILE: parses the source of acorn with acorn for ever, and logs each round as
// tests/bench/turns.py wants. It leaves out those with a collection, which take a third longer.
const fs = require('fs');
const v8 = require('v8');

const path = '/usr/share/nodejs/acorn/dist/acorn.js';
const acorn = require(path);
const source = fs.readFileSync(path, 'utf8');
const file = fs.openSync(process.argv[2], 'w');

function round() {
  acorn.parse(source, { ecmaVersion: 2020 });
}

function state() {
  const { user, system } = process.cpuUsage();
  const heap = v8.getHeapStatistics().used_heap_size;

  return { time: process.hrtime.bigint(), cpu: (user + system) * 1000, heap };
}

for (;;) {
  const before = state();
  round();
  const after = state();

  if (after.heap > before.heap)
    fs.writeSync(file, `${before.time} ${after.time} ${after.cpu - before.cpu}\n`);
}
